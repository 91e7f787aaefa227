# The paper's AP50: 44.7
_BASE_: ../aqt.yaml
MODEL:
  DETECTOR:
    TWO_STAGE: true
OUTPUT_DIR: output/foggy/ablation/two_stage
