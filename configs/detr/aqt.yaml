_BASE_: [../base_aqt.yaml, source_only.yaml]
OUTPUT_DIR: output/detr/aqt
