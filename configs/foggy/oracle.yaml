# Trained on the target's labels: what adaptation could reach at best.
_BASE_: source_only.yaml
DATASETS:
  TRAIN: [foggy_cityscapes_train]
OUTPUT_DIR: output/foggy/oracle
