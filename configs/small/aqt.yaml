_BASE_: [../base_aqt.yaml, source_only.yaml]
SOLVER:
  BURN_IN: 0.658 # 2,500 steps. A step without the target takes half the time.
OUTPUT_DIR: output/small/aqt
