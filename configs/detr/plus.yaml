_BASE_: [aqt.yaml, ../base_plus.yaml, ../base_plus_detr.yaml]
OUTPUT_DIR: output/detr/plus
