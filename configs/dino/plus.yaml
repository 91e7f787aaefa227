_BASE_: [source_only.yaml, ../base_plus_dino.yaml]
OUTPUT_DIR: output/dino/plus
