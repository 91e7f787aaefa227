# The paper's AP50: 36.8
_BASE_: space_channel_instance.yaml
MODEL:
  ADAPTATION:
    SPACE_WEIGHT: 0
    CHANNEL_WEIGHT: 0
OUTPUT_DIR: output/foggy/ablation/instance
