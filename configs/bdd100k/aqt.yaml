_BASE_: [source_only.yaml, ../base_aqt_weak.yaml]
DATASETS:
  TARGET: [bdd100k_daytime_train]
SOLVER:
  MAX_ITER: 459100 # 50 epochs of 36,728 // 4 steps
OUTPUT_DIR: output/bdd100k/aqt
