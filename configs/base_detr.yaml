# Plain DETR, from its COCO weights. List it last in a _BASE_ to put it in the place of a full-size Deformable DETR.
MODEL:
  WEIGHTS: facebook/detr-resnet-50
  RESNETS:
    OUT_FEATURES: [res5]
  DETECTOR:
    NAME: DETR
    FFN_WIDTH: 2048
    QUERIES: 100
    BOX_REFINEMENT: false
  LOSS:
    CLASS_WEIGHT: 1.0
SOLVER:
  BASE_LR: 2.0e-5
  BACKBONE_MULTIPLIER: 0.5
