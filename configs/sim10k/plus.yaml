# Not trained yet: docs/plus.md says what has been.
_BASE_: [aqt.yaml, ../base_plus.yaml]
OUTPUT_DIR: output/sim10k/plus
