_BASE_: [plus.yaml, ../base_detr.yaml, ../base_plus_detr.yaml]
SOLVER:
  MAX_ITER: 10000
OUTPUT_DIR: output/sim10k/plus_detr
