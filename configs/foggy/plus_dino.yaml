_BASE_: [source_only.yaml, ../base_dino.yaml, ../base_plus_dino.yaml]
DATASETS:
  TARGET: [foggy_cityscapes_train]
SOLVER:
  MAX_ITER: 10000
OUTPUT_DIR: output/foggy/plus_dino
