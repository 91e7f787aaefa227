_BASE_: [../base_aqt.yaml, source_only.yaml]
SOLVER:
  BURN_IN: 0.5
OUTPUT_DIR: output/dino/aqt
