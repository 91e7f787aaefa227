# The paper's three queries, as on Foggy Cityscapes.
MODEL:
  ADAPTATION:
    SPACE_WEIGHT: 0.1
    CHANNEL_WEIGHT: 0.1
    INSTANCE_WEIGHT: 0.1
SOLVER:
  IMS_PER_BATCH: 4 # and as many target images
