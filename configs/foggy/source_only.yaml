# Cityscapes to Foggy Cityscapes, without adaptation. It has box refinement, like aqt.yaml, so that the
# comparison is fair. The paper's 28.5 has none: that is ablation/none.yaml.
MODEL:
  DETECTOR:
    NUM_CLASSES: 8
    BOX_REFINEMENT: true
DATASETS:
  TRAIN: [cityscapes_train]
  TEST: [foggy_cityscapes_val]
SOLVER:
  MAX_ITER: 18550 # 50 epochs of 2,975 // 8 steps
OUTPUT_DIR: output/foggy/source_only
