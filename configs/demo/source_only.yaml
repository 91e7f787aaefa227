# The small model, shrunk to the demo's 224x128 scenes. `aqt demo` gives it its data.
_BASE_: ../small/source_only.yaml
MODEL:
  DETECTOR:
    LEVELS: 2
    DECODER_LAYERS: 2
    QUERIES: 20
INPUT:
  CROP:
    ENABLED: false
  MIN_SIZE_TRAIN: [128]
  MIN_SIZE_TEST: 128
SOLVER:
  MAX_ITER: 700
