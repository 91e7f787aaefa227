# Trained on the target's labels: what adaptation could reach at best.
_BASE_: source_only.yaml
DATASETS:
  TRAIN: [cityscapes_car_train]
SOLVER:
  MAX_ITER: 18550 # 50 epochs of 2,975 // 8 steps
OUTPUT_DIR: output/sim10k/oracle
