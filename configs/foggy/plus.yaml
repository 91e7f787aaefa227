# Not trained yet: docs/plus.md says what has been.
_BASE_: [aqt.yaml, ../base_plus.yaml]
DATALOADER:
  SHARED_ORDER: false # Restyling a scene with its own foggy copy would be too easy.
OUTPUT_DIR: output/foggy/plus
