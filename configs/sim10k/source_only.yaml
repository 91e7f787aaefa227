# Sim10k to Cityscapes, cars only, without adaptation.
MODEL:
  DETECTOR:
    NUM_CLASSES: 1
DATASETS:
  TRAIN: [sim10k_train]
  TEST: [cityscapes_car_val]
SOLVER:
  MAX_ITER: 62500 # 50 epochs of 10,000 // 8 steps
OUTPUT_DIR: output/sim10k/source_only
