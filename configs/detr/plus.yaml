_BASE_: [aqt.yaml, ../base_plus.yaml]
MODEL:
  TEACHER: # With stricter limits this detector gets almost no labels, and learns only to lower its scores.
    PRECISION: 0.8
    DOUBT_PRECISION: 0.25
    MAX_LABELS: 0.5
OUTPUT_DIR: output/detr/plus
