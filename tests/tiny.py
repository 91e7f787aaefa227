"""A model and a run small enough for tests."""

import json
from pathlib import Path

import pytest
import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

import aqt

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ALIGNMENTS = ("space", "channel", "instance", "backbone")
MODEL = {
    "MODEL.DEVICE": "cpu",
    "MODEL.WEIGHTS": "",
    "MODEL.RESNETS.DEPTH": 18,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
    "MODEL.RESNETS.OUT_FEATURES": ["res2", "res3"],
    "MODEL.DETECTOR.WIDTH": 64,
    "MODEL.DETECTOR.HEADS": 2,
    "MODEL.DETECTOR.ENCODER_LAYERS": 2,
    "MODEL.DETECTOR.DECODER_LAYERS": 2,
    "MODEL.DETECTOR.FFN_WIDTH": 32,
    "MODEL.DETECTOR.QUERIES": 10,
    "MODEL.DETECTOR.DROPOUT": 0,
    "MODEL.ADAPTATION.POOLED_SIDE": 4,
}
VARIANTS = {
    "plain": {"MODEL.DETECTOR.BOX_REFINEMENT": False, "MODEL.DETECTOR.TWO_STAGE": False},
    "refinement": {"MODEL.DETECTOR.BOX_REFINEMENT": True, "MODEL.DETECTOR.TWO_STAGE": False},
    "two_stage": {"MODEL.DETECTOR.BOX_REFINEMENT": True, "MODEL.DETECTOR.TWO_STAGE": True},
}
VARIANTS["detr"] = VARIANTS["plain"] | {"MODEL.DETECTOR.NAME": "DETR", "MODEL.DETECTOR.LEVELS": 4}
VARIANTS["detr"] |= {"MODEL.LOSS.IOU_AWARE": False}


# A teacher that labels at once, although the detector is random.
PLUS = {
    "MODEL.TEACHER.AVERAGE_SPAN": 0.5,
    "MODEL.TEACHER.LABEL_WEIGHT": 1,
    "MODEL.TEACHER.PRECISION": 0,
    "MODEL.TEACHER.DOUBT_PRECISION": 0,
    "MODEL.TEACHER.MAX_LABELS": 10,
    "INPUT.STRONG.RESTYLE": 0.5,
    "INPUT.STRONG.COLOUR": 0.5,
    "INPUT.STRONG.MASK": 0.3,
}


def only(*alignments):
    return {f"MODEL.ADAPTATION.{name.upper()}_WEIGHT": 0.1 * (name in alignments) for name in ALIGNMENTS}


def pairs(settings):
    return [item for pair in settings.items() for item in pair]


def model(settings=None, seed=0):
    torch.manual_seed(seed)
    settings = MODEL | only(*ALIGNMENTS) | {"MODEL.DETECTOR.NUM_CLASSES": 3} | (settings or {})
    return build_model(aqt.get_config("foggy/aqt.yaml", pairs(settings)))


def run_settings(scenes, output):
    return MODEL | {
        "DATASETS.TRAIN": scenes / "clear.json",
        "DATASETS.TRAIN_IMAGES": scenes / "clear",
        "DATASETS.TARGET": scenes / "fog",
        "DATASETS.TEST": scenes / "fog.json",
        "DATASETS.TEST_IMAGES": scenes / "fog",
        "INPUT.CROP.ENABLED": False,
        "INPUT.MIN_SIZE_TRAIN": 48,
        "INPUT.MIN_SIZE_TEST": 48,
        "DATALOADER.NUM_WORKERS": 0,
        "SOLVER.MAX_ITER": 3,
        "SOLVER.BURN_IN": 0,
        "SOLVER.WARMUP_ITERS": 0,
        "SOLVER.AMP.ENABLED": False,
        "OUTPUT_DIR": output,
    }


def run_config(scenes, output, settings=None):
    return aqt.get_config("small/aqt.yaml", pairs(run_settings(scenes, output) | (settings or {})))


def command_line(scenes, output, settings=None):
    return [str(item) for item in pairs(run_settings(scenes, output) | (settings or {}))]


def saved(output, name="model_final.pth"):
    return torch.load(Path(output, name), weights_only=True)


def learned(output):
    """All that a run carries from step to step."""
    checkpoint = saved(output)
    return {"model": checkpoint["model"]} | checkpoint["trainer"]


def logged(output, name):
    lines = [json.loads(line) for line in Path(output, "metrics.json").read_text().splitlines()]
    return [line[name] for line in lines if name in line]


def logged_losses(output):
    lines = [json.loads(line) for line in Path(output, "metrics.json").read_text().splitlines()]
    return {name: value for line in lines for name, value in line.items() if "loss" in name}


def target_image(size=(48, 64)):
    return {"image": torch.randint(0, 256, (3, *size), dtype=torch.uint8), "is_target": True}


def source_image(boxes=2, size=(48, 64)):
    corner = torch.rand(boxes, 2) * min(size) / 2
    corners = torch.cat((corner, corner + 2 + torch.rand(boxes, 2) * min(size) / 3), dim=1)
    instances = Instances(size, gt_boxes=Boxes(corners), gt_classes=torch.randint(0, 3, (boxes,)))
    return {"image": target_image(size)["image"], "instances": instances}
