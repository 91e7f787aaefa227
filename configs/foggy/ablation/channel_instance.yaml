# The paper's AP50: 40.1
_BASE_: space_channel_instance.yaml
MODEL:
  ADAPTATION:
    SPACE_WEIGHT: 0
OUTPUT_DIR: output/foggy/ablation/channel_instance
