_BASE_: [source_only.yaml, ../base_aqt.yaml]
OUTPUT_DIR: output/full/aqt
