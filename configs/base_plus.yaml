# The same settings for every shift. See docs/plus.md.
MODEL:
  ADAPTATION:
    SPACE_WEIGHT: 0.1
    CHANNEL_WEIGHT: 0.1
    INSTANCE_WEIGHT: 0.1
    BACKBONE_WEIGHT: 0.0
    GAMMA: 0.0
  TEACHER:
    AVERAGE_SPAN: 0.35
    LABEL_WEIGHT: 1.0
INPUT:
  STRONG:
    RESTYLE: 0.75
    COLOUR: 0.5
    MASK: 0.3
SOLVER:
  BURN_IN: 0.7 # Restyling starts at once. The teacher and the queries wait until it has done its work.
