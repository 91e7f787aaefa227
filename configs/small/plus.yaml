_BASE_: [../base_plus.yaml, aqt.yaml]
OUTPUT_DIR: output/small/plus
