# The paper's AP50: 47.1
_BASE_: ../aqt.yaml
OUTPUT_DIR: output/foggy/ablation/box_refinement
