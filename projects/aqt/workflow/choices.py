"""The rules that choose a model, an image size and a schedule. docs/adapting.md states them."""

import math
from typing import Any, NamedTuple

import numpy as np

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
    "small": Scale(24, 192, (288 * 512, 576 * 1024), (2, 8), 1500, (3800, 20_000), (7.6, 50)),
    "full": Scale(32, 480, (432 * 768, _FULL_SIZE), (1, 4), 5000, (5000, 40_000), (5, 50)),
}
DETR_QUERIES = 100


def choose_model(survey: Survey, on_gpu: bool) -> str:
    """Choose the COCO DETR, unless images hold more objects than it can find."""
    if survey.crowded <= 0.8 * DETR_QUERIES:
        return "detr"
    return "full" if on_gpu else "small"


def choose_queries(survey: Survey, at_least: int) -> dict[str, Any]:
    """The config keys that give an untrained detector enough object queries for the crowded images."""
    needed = 20 * math.ceil(1.5 * survey.crowded / 20)
    return {"MODEL.DETECTOR.QUERIES": max(needed, at_least), "TEST.DETECTIONS_PER_IMAGE": max(needed, 100)}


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
    """The config keys for the batch size and the length of training. With `steps` 0, it follows the data's size."""
    scale = SCALES[model]
    batch = processes * math.ceil(scale.batch[on_gpu] / processes)
    by_images = round(scale.epochs[on_gpu] * max(survey.source_images, survey.target_images) / batch, -1)
    steps = steps or int(np.clip(by_images, scale.least_steps, scale.most_steps[on_gpu]))
    return {
        "SOLVER.IMS_PER_BATCH": batch,
        "SOLVER.MAX_ITER": steps,
        "SOLVER.WARMUP_ITERS": min(steps // 15, 50),
        "SOLVER.CHECKPOINT_PERIOD": max(steps // 6, 50),
        "SOLVER.CHECKPOINTS_TO_KEEP": 1,
        "DATALOADER.NUM_WORKERS": 4 if on_gpu else 0,
    }
