# Trained on the target's labels: what adaptation could reach at best.
_BASE_: source_only.yaml
DATASETS:
  TRAIN: [bdd100k_daytime_train]
SOLVER:
  MAX_ITER: 229550 # 50 epochs of 36,728 // 8 steps
OUTPUT_DIR: output/bdd100k/oracle
