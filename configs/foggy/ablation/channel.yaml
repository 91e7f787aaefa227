# The paper's AP50: 36.2
_BASE_: space_channel_instance.yaml
MODEL:
  ADAPTATION:
    SPACE_WEIGHT: 0
    INSTANCE_WEIGHT: 0
OUTPUT_DIR: output/foggy/ablation/channel
