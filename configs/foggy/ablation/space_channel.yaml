# The paper's AP50: 41.4
_BASE_: space_channel_instance.yaml
MODEL:
  ADAPTATION:
    INSTANCE_WEIGHT: 0
OUTPUT_DIR: output/foggy/ablation/space_channel
