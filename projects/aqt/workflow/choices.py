"""The rules that choose a model, an image size and a schedule. docs/adapting.md states them."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from aqt.runtime.hardware import choose_precision
from aqt.workflow.survey import Survey


class Scale(NamedTuple):
    """The image sizes and schedule that suit one model. Of each pair, the first is for a CPU, the second a GPU."""

    small_box: int  # pixels. Enlarging the images further gains little.
    short_side: int  # at least
    pixels: tuple[int, int]  # of an image, at most
    batch: tuple[int, int]
    least_steps: int
    most_steps: tuple[int, int]
    epochs: tuple[float, float]


_FULL_SIZE = 800 * 1333
SCALES = {
    "detr": Scale(48, 320, (432 * 768, _FULL_SIZE), (1, 4), 300, (1000, 10_000), (0.3, 12)),
    "dino": Scale(48, 224, (364 * 644, 364 * 644), (2, 8), 300, (1200, 4000), (8, 24)),
    "small": Scale(24, 192, (288 * 512, 576 * 1024), (2, 8), 1500, (3800, 20_000), (7.6, 50)),
    "full": Scale(32, 480, (432 * 768, _FULL_SIZE), (1, 4), 5000, (5000, 40_000), (5, 50)),
}
DETR_QUERIES = 100
COCO_DETECTOR = "facebook/detr-resnet-50"
HELD_OUT, _LEAST_HELD_OUT = 64, 16

# On a CPU, most of the time goes to the frozen backbone. It sees each view once, and the head five times.
_USES_OF_A_VIEW, _VIEWS_OF_AN_IMAGE, _MOST_VIEWS = 5, 4, 3000
_DINO_STEPS_WITH_BFLOAT16 = 2000
# With a budget for fewer steps than these, the small backbone takes the place of the recipe's.
LEAST_STEPS_OF_BASE = 200
SMALL_BACKBONE = {
    "MODEL.WEIGHTS": "facebook/dinov2-small",
    "MODEL.DETECTOR.VIT_WIDTH": 384,
    "MODEL.DETECTOR.VIT_HEADS": 6,
    "MODEL.DETECTOR.VIT_MLP_WIDTH": 1536,
}


def choose_model(survey: Survey, method: str, on_gpu: bool) -> str:
    """The frozen DINO or, since the paper's method needs a decoder, the COCO DETR if it can find enough objects."""
    if method != "aqt":
        return "dino"
    if survey.crowded <= 0.8 * DETR_QUERIES:
        return "detr"
    return "full" if on_gpu else "small"


def choose_queries(survey: Survey, at_least: int) -> dict[str, Any]:
    """The config keys that give an untrained detector enough object queries for the crowded images."""
    return {"MODEL.DETECTOR.QUERIES": max(_most_objects(survey), at_least)} | choose_detections(survey)


def choose_detections(survey: Survey) -> dict[str, Any]:
    """The config key that allows enough detections for the crowded images."""
    return {"TEST.DETECTIONS_PER_IMAGE": max(_most_objects(survey), 100)}


def _most_objects(survey: Survey) -> int:
    return 20 * math.ceil(1.5 * survey.crowded / 20)


def choose_sizes(survey: Survey, model: str, on_gpu: bool, short_side: int = 0) -> dict[str, Any]:
    """The config keys that size and crop the images, all following one `short_side`.

    If that is 0, the images are just large enough for the small boxes, within what the hardware affords.
    """
    scale, (height, width) = SCALES[model], survey.size
    wanted = max(scale.small_box / survey.small_box, scale.short_side / min(height, width))
    factor = short_side / min(height, width) or min(wanted, math.sqrt(scale.pixels[on_gpu] / (height * width)))
    size = [max(round(side * factor), 1) for side in (height, width)]
    # Target images may be wider than the source's.
    short, long = min(size), max(*size, round(min(size) * 16 / 9))
    return {
        "INPUT.MIN_SIZE_TRAIN": [short],
        "INPUT.MAX_SIZE_TRAIN": long,
        "INPUT.MIN_SIZE_TEST": short,
        "INPUT.MAX_SIZE_TEST": long,
        "INPUT.CROP.MIN_SIZE_BEFORE": [round(short * ninths / 9) for ninths in (10, 11, 12)],
        "INPUT.CROP.TYPE": "absolute",
        "INPUT.CROP.SIZE": size,
    }


def choose_schedule(survey: Survey, model: str, on_gpu: bool, processes: int, steps: int = 0) -> dict[str, Any]:
    """The config keys for the batch size, the length of training and the images that it leaves out.

    With `steps` 0, the length follows the data's size.
    """
    scale, repeats_views = SCALES[model], model == "dino" and not on_gpu
    batch = processes * math.ceil(scale.batch[on_gpu] / processes)
    images, most_steps = max(survey.source_images, survey.target_images), scale.most_steps[on_gpu]
    if model == "dino":  # It takes only their look from the target's images.
        images = survey.source_images
    if repeats_views and choose_precision("auto", torch.device("cpu")) == torch.bfloat16:
        most_steps = _DINO_STEPS_WITH_BFLOAT16
    held_out = int(np.clip(steps * batch // 25, _LEAST_HELD_OUT, HELD_OUT)) if steps else HELD_OUT
    steps = steps or int(np.clip(round(scale.epochs[on_gpu] * images / batch, -1), scale.least_steps, most_steps))
    views = min(math.ceil(steps * batch / _USES_OF_A_VIEW), _VIEWS_OF_AN_IMAGE * images, _MOST_VIEWS)
    return {
        "SOLVER.IMS_PER_BATCH": batch,
        "SOLVER.MAX_ITER": steps,
        "SOLVER.WARMUP_ITERS": min(steps // 15, 50),
        "SOLVER.CHECKPOINT_PERIOD": max(steps // (2 if model == "dino" else 6), 50),  # Its features are kept anyway.
        "SOLVER.CHECKPOINTS_TO_KEEP": 1,
        "DATALOADER.NUM_WORKERS": 4 if on_gpu else 0,
        "DATALOADER.DISTINCT_VIEWS": views if repeats_views else 0,
        "DATASETS.HELD_OUT": held_out,
    }
