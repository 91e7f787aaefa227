_BASE_: [source_only.yaml, ../base_dino.yaml, ../base_plus_dino.yaml]
DATASETS:
  TARGET: [bdd100k_daytime_train]
SOLVER:
  MAX_ITER: 10000
OUTPUT_DIR: output/bdd100k/plus_dino
