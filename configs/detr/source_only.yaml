# Fine-tunes the COCO DETR on any data: set the DATASETS keys. See docs/results.md.
_BASE_: ../base_detr.yaml
MODEL:
  DETECTOR:
    DROPOUT: 0.0
INPUT:
  CROP:
    MIN_SIZE_BEFORE: [480, 528, 576]
    TYPE: absolute
    SIZE: [432, 768]
  MIN_SIZE_TRAIN: [432]
  MAX_SIZE_TRAIN: 768
  MIN_SIZE_TEST: 432
  MAX_SIZE_TEST: 768
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 1
  MAX_ITER: 300
  STEPS: [0.9]
  WARMUP_ITERS: 20
  CHECKPOINT_PERIOD: 70
OUTPUT_DIR: output/detr/source_only
