# plus for the frozen backbone is restyling alone. docs/dino.md says why.
INPUT:
  STRONG:
    RESTYLE: 0.5
    RESTYLE_BY: histogram
