_BASE_: [../small/aqt.yaml, source_only.yaml]
MODEL:
  ADAPTATION:
    BACKBONE_WEIGHT: 0.1
SOLVER:
  BURN_IN: 0.3
