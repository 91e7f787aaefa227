# The paper's AP50: 44.8
_BASE_: ../aqt.yaml
MODEL:
  DETECTOR:
    BOX_REFINEMENT: false
OUTPUT_DIR: output/foggy/ablation/space_channel_instance
