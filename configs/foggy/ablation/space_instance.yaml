# The paper's AP50: 40.9
_BASE_: space_channel_instance.yaml
MODEL:
  ADAPTATION:
    CHANNEL_WEIGHT: 0
OUTPUT_DIR: output/foggy/ablation/space_instance
