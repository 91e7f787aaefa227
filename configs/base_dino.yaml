# A light head on a frozen DINOv2. List it last in a _BASE_ to put it in the place of a full-size Deformable DETR.
MODEL:
  WEIGHTS: facebook/dinov2-base # or any other DINOv2 or DINOv3
  DETECTOR:
    NAME: FrozenDINO
    BOX_REFINEMENT: false
  ADAPTATION:
    INSTANCE_WEIGHT: 0.0 # It has no decoder.
SOLVER:
  MUON: true
  BASE_LR: 4.0e-3
  WEIGHT_DECAY: 0.05
  WARMUP_ITERS: 50
  STEPS: [0.4, 0.55, 0.7, 0.8, 0.9]
  GAMMA: 0.6
  CLIP_GRADIENTS:
    CLIP_VALUE: 1.0
