_BASE_: [source_only.yaml, ../base_aqt_weak.yaml]
DATASETS:
  TARGET: [cityscapes_car_train]
SOLVER:
  MAX_ITER: 125000 # 50 epochs of 10,000 // 4 steps
OUTPUT_DIR: output/sim10k/aqt
