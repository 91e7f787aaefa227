# A light head on a frozen DINOv2, for any data and sized for a CPU: set the DATASETS keys. See docs/dino.md.
_BASE_: ../base_dino.yaml
INPUT:
  CROP:
    ENABLED: false
    MIN_SIZE_BEFORE: [404, 445, 485]
    TYPE: absolute
    SIZE: [364, 644]
  MIN_SIZE_TRAIN: [364]
  MAX_SIZE_TRAIN: 644
  MIN_SIZE_TEST: 364
  MAX_SIZE_TEST: 644
DATALOADER:
  NUM_WORKERS: 0
  DISTINCT_BATCHES: 400
SOLVER:
  IMS_PER_BATCH: 4
  MAX_ITER: 1600
  CHECKPOINT_PERIOD: 400
  CHECKPOINTS_TO_KEEP: 1
OUTPUT_DIR: output/dino/source_only
