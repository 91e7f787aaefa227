_BASE_: [../small/aqt.yaml, source_only.yaml]
SOLVER:
  BURN_IN: 0.3
