_BASE_: [source_only.yaml, ../base_dino.yaml, ../base_plus_dino.yaml]
DATASETS:
  TARGET: [cityscapes_car_train]
SOLVER:
  MAX_ITER: 10000
OUTPUT_DIR: output/sim10k/plus_dino
