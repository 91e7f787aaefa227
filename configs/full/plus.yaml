_BASE_: [aqt.yaml, ../base_plus.yaml]
OUTPUT_DIR: output/full/plus
