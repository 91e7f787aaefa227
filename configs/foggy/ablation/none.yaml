# The paper's AP50: 28.5
_BASE_: ../source_only.yaml
MODEL:
  DETECTOR:
    BOX_REFINEMENT: false
OUTPUT_DIR: output/foggy/ablation/none
