# A detector that trains on a laptop's CPU, for any data: set the DATASETS keys. See docs/results.md.
MODEL:
  WEIGHTS: timm/resnet18.tv_in1k
  RESNETS:
    DEPTH: 18
    RES2_OUT_CHANNELS: 64
    OUT_FEATURES: [res3, res4] # res5 would add half as much time again
  DETECTOR:
    WIDTH: 128
    HEADS: 4
    ENCODER_LAYERS: 1
    DECODER_LAYERS: 3
    FFN_WIDTH: 256
    DROPOUT: 0.0
    LEVELS: 3
    QUERIES: 60
    BOX_REFINEMENT: true
    TWO_STAGE: true
  LOSS:
    IOU_AWARE: true
INPUT:
  CROP:
    MIN_SIZE_BEFORE: [320, 352, 384]
    TYPE: absolute
    SIZE: [288, 512]
  MIN_SIZE_TRAIN: [288]
  MAX_SIZE_TRAIN: 512
  MIN_SIZE_TEST: 288
  MAX_SIZE_TEST: 512
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 2
  MAX_ITER: 3800
  STEPS: [0.85]
  WARMUP_ITERS: 50
  BASE_LR: 5.0e-4
  BACKBONE_MULTIPLIER: 0.5
  SAMPLING_MULTIPLIER: 0.5
  CHECKPOINT_PERIOD: 500
OUTPUT_DIR: output/small/source_only
