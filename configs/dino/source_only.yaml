# A light head on a frozen DINOv2, for any data and sized for a CPU: set the DATASETS keys. See docs/dino.md.
_BASE_: ../base_dino.yaml
INPUT:
  CROP:
    ENABLED: false
  MIN_SIZE_TRAIN: [448]
  MAX_SIZE_TRAIN: 644
  MIN_SIZE_TEST: 448
  MAX_SIZE_TEST: 644
DATALOADER:
  NUM_WORKERS: 0
  DISTINCT_VIEWS: 480
SOLVER:
  IMS_PER_BATCH: 2
  MAX_ITER: 1200
  CHECKPOINT_PERIOD: 600
  CHECKPOINTS_TO_KEEP: 1
OUTPUT_DIR: output/dino/source_only
