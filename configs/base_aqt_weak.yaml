# The paper's settings for shifts in content as well as looks: weak query losses, and backbone alignment.
_BASE_: base_aqt.yaml
MODEL:
  ADAPTATION:
    CHANNEL_WEIGHT: 1.0e-5
    INSTANCE_WEIGHT: 1.0e-4
    BACKBONE_WEIGHT: 0.1
    GAMMA: 2.0
