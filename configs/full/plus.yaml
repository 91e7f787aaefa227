_BASE_: [aqt.yaml, ../base_plus.yaml]
SOLVER:
  BURN_IN: 0.4
OUTPUT_DIR: output/full/plus
