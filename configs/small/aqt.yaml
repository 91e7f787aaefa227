_BASE_: [../base_aqt.yaml, source_only.yaml]
SOLVER:
  BURN_IN: 2500
OUTPUT_DIR: output/small/aqt
