# Cityscapes to BDD100k daytime, without adaptation.
MODEL:
  DETECTOR:
    NUM_CLASSES: 8
DATASETS:
  TRAIN: [cityscapes_train]
  TEST: [bdd100k_daytime_val]
SOLVER:
  MAX_ITER: 18550 # 50 epochs of 2,975 // 8 steps
OUTPUT_DIR: output/bdd100k/source_only
