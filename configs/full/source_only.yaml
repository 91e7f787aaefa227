# The paper's detector with box refinement, for any data: set the DATASETS keys. It needs a GPU.
MODEL:
  DETECTOR:
    BOX_REFINEMENT: true
OUTPUT_DIR: output/full/source_only
