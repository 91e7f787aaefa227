_BASE_: [aqt.yaml, ../base_plus.yaml]
MODEL: # Chosen for this detector. See docs/results.md.
  ADAPTATION:
    SPACE_WEIGHT: 0.01
    CHANNEL_WEIGHT: 0.01
    INSTANCE_WEIGHT: 0.01
  TEACHER:
    PRECISION: 0.9
OUTPUT_DIR: output/small/plus
