_BASE_: [source_only.yaml, ../base_aqt.yaml]
DATASETS:
  TARGET: [foggy_cityscapes_train]
DATALOADER:
  SHARED_ORDER: true # As in the authors' release, each scene meets its own foggy copy.
SOLVER:
  MAX_ITER: 37150 # 50 epochs of 2,975 // 4 steps
OUTPUT_DIR: output/foggy/aqt
