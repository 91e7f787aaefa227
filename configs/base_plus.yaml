# The same settings for every shift and detector. See docs/plus.md.
_BASE_: base_aqt.yaml
MODEL:
  TEACHER:
    AVERAGE_SPAN: 0.1
    LABEL_WEIGHT: 1.0
INPUT:
  STRONG:
    RESTYLE: 0.75
    COLOUR: 0.5
    MASK: 0.3
