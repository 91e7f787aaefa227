"""Every key that aqt reads, with its default: the paper's detector and schedule, with no adaptation."""

from typing import Any

from detectron2.config import CfgNode, get_cfg

from aqt.runtime.hardware import default_device

# Some are Detectron2's own keys, with the meaning that they have there. docs/configuration.md explains each.
DEFAULTS: dict[str, Any] = {
    "MODEL.META_ARCHITECTURE": "AQT",
    "MODEL.WEIGHTS": "timm/resnet50.tv_in1k",
    "MODEL.WEIGHTS_CLASSES": (),
    "MODEL.COMPILE": False,
    "MODEL.PIXEL_MEAN": [123.675, 116.28, 103.53],
    "MODEL.PIXEL_STD": [58.395, 57.12, 57.375],
    "MODEL.BACKBONE.NAME": "build_resnet_backbone",
    "MODEL.BACKBONE.FREEZE_AT": 2,
    "MODEL.RESNETS.DEPTH": 50,
    "MODEL.RESNETS.NORM": "FrozenBN",
    "MODEL.RESNETS.STRIDE_IN_1X1": False,
    "MODEL.RESNETS.OUT_FEATURES": ["res3", "res4", "res5"],
    "MODEL.DETECTOR.NAME": "DeformableDETR",
    "MODEL.DETECTOR.NUM_CLASSES": 0,
    "MODEL.DETECTOR.WIDTH": 256,
    "MODEL.DETECTOR.HEADS": 8,
    "MODEL.DETECTOR.ENCODER_LAYERS": 6,
    "MODEL.DETECTOR.DECODER_LAYERS": 6,
    "MODEL.DETECTOR.FFN_WIDTH": 1024,
    "MODEL.DETECTOR.DROPOUT": 0.1,
    "MODEL.DETECTOR.LEVELS": 4,
    "MODEL.DETECTOR.POINTS": 4,
    "MODEL.DETECTOR.QUERIES": 300,
    "MODEL.DETECTOR.BOX_REFINEMENT": False,
    "MODEL.DETECTOR.TWO_STAGE": False,
    "MODEL.LOSS.CLASS_WEIGHT": 2.0,
    "MODEL.LOSS.L1_WEIGHT": 5.0,
    "MODEL.LOSS.GIOU_WEIGHT": 2.0,
    "MODEL.LOSS.FOCAL_ALPHA": 0.25,
    "MODEL.LOSS.FOCAL_GAMMA": 2.0,
    "MODEL.LOSS.IOU_AWARE": False,
    "MODEL.LOSS.NO_OBJECT_WEIGHT": 0.1,
    "MODEL.ADAPTATION.SPACE_WEIGHT": 0.0,
    "MODEL.ADAPTATION.CHANNEL_WEIGHT": 0.0,
    "MODEL.ADAPTATION.INSTANCE_WEIGHT": 0.0,
    "MODEL.ADAPTATION.BACKBONE_WEIGHT": 0.0,
    "MODEL.ADAPTATION.GAMMA": 0.0,
    "MODEL.ADAPTATION.POOLED_SIDE": 16,
    "MODEL.TEACHER.AVERAGE_SPAN": 0.0,
    "MODEL.TEACHER.LABEL_WEIGHT": 0.0,
    "MODEL.TEACHER.PRECISION": 0.95,
    "MODEL.TEACHER.DOUBT_PRECISION": 0.5,
    "MODEL.TEACHER.MAX_LABELS": 0.25,
    "MODEL.TEACHER.STOP_ON_COLLAPSE": True,
    "DATASETS.TRAIN": (),
    "DATASETS.TRAIN_IMAGES": (),
    "DATASETS.TARGET": (),
    "DATASETS.TEST": (),
    "DATASETS.TEST_IMAGES": (),
    "DATALOADER.NUM_WORKERS": 4,
    "DATALOADER.SHARED_ORDER": False,
    "INPUT.RANDOM_FLIP": "horizontal",
    "INPUT.CROP.ENABLED": True,
    "INPUT.CROP.PROBABILITY": 0.5,
    "INPUT.CROP.MIN_SIZE_BEFORE": (400, 500, 600),
    "INPUT.CROP.TYPE": "absolute_range",
    "INPUT.CROP.SIZE": [384, 600],
    "INPUT.STRONG.START": 0.0,
    "INPUT.STRONG.RESTYLE": 0.0,
    "INPUT.STRONG.COLOUR": 0.0,
    "INPUT.STRONG.MASK": 0.0,
    "INPUT.MIN_SIZE_TRAIN": tuple(range(480, 801, 32)),
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": "choice",
    "INPUT.MAX_SIZE_TRAIN": 1333,
    "INPUT.MIN_SIZE_TEST": 800,
    "INPUT.MAX_SIZE_TEST": 1333,
    "SOLVER.IMS_PER_BATCH": 8,
    "SOLVER.IMS_PER_PASS": 0,
    "SOLVER.MAX_ITER": 18550,
    "SOLVER.STEPS": (0.8,),
    "SOLVER.GAMMA": 0.1,
    "SOLVER.WARMUP_ITERS": 0,
    "SOLVER.WARMUP_FACTOR": 0.001,
    "SOLVER.BURN_IN": 0.0,
    "SOLVER.BASE_LR": 2e-4,
    "SOLVER.BACKBONE_MULTIPLIER": 0.1,
    "SOLVER.SAMPLING_MULTIPLIER": 0.1,
    "SOLVER.WEIGHT_DECAY": 1e-4,
    "SOLVER.CLIP_GRADIENTS.ENABLED": True,
    "SOLVER.CLIP_GRADIENTS.CLIP_VALUE": 0.1,
    "SOLVER.AMP.ENABLED": True,
    "SOLVER.AMP.DTYPE": "auto",
    "SOLVER.CHECKPOINT_PERIOD": 2000,
    "SOLVER.CHECKPOINTS_TO_KEEP": 3,
    "TEST.EVAL_PERIOD": 0,
    "TEST.DETECTIONS_PER_IMAGE": 100,
    "VIS_PERIOD": 0,
    "OUTPUT_DIR": "./output",
    "SEED": 42,
}


def add_aqt_config(cfg: CfgNode) -> None:
    """Add aqt's keys to a Detectron2 config, and give the keys that both use aqt's defaults."""
    for key, value in DEFAULTS.items():
        *sections, name = key.split(".")
        node = cfg
        for section in sections:
            node = node.setdefault(section, CfgNode())
        node[name] = list(value) if isinstance(value, list) else value
    cfg.MODEL.DEVICE = default_device()
    # aqt always works so. Saying it makes Detectron2's own loaders do the same.
    cfg.INPUT.FORMAT = "RGB"
    cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS = False


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_aqt_config(cfg)
    return cfg
