# List it after base_plus.yaml. With that file's limits, the COCO DETR often gets no pseudo-labels.
MODEL:
  TEACHER:
    PRECISION: 0.8
    DOUBT_PRECISION: 0.25
    MAX_LABELS: 0.5
