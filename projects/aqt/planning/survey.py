"""Checks all of a user's data, and measures what a plan depends on."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aqt.data.catalog import list_images, load_labelled
from aqt.data.documents import user_path
from aqt.data.images import check_images
from aqt.errors import InputError
from aqt.evaluation import AP50Evaluator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """Paths, or names of registered datasets. "" is none."""

    source: str
    target: str
    source_images: str = ""
    val: str = ""
    val_images: str = ""

    def settings(self) -> dict[str, Any]:
        """With whole paths, so that the saved config runs from any folder."""
        given = {"TRAIN": self.source, "TRAIN_IMAGES": self.source_images, "TARGET": self.target}
        given |= {"TEST": self.val, "TEST_IMAGES": self.val_images}
        return {f"DATASETS.{key}": [whole_path(value)] if value else [] for key, value in given.items()}


def whole_path(path_or_name: str) -> str:
    path: Path = user_path(path_or_name)
    return str(path.absolute()) if path.exists() else path_or_name


@dataclass(frozen=True)
class Survey:
    class_names: list[str]
    source_images: int
    target_images: int
    val_images: int
    boxes: int
    crowded: int  # boxes in an image that has more than nearly all others
    size: tuple[int, int]  # (height, width) of a source image of middling area
    small_box: float  # the side of a box that is larger than a quarter of them, in pixels of that image


def survey(data: Data) -> Survey:
    """Reads every label and decodes every image."""
    if data.val_images and not data.val:
        raise InputError("--val-images needs --val, their labels.")
    source = load_labelled(data.source, data.source_images, split="train")
    objects = [[box["bbox"] for box in record["annotations"] if not box["iscrowd"]] for record in source.records]
    if not any(objects):
        raise InputError(f"{data.source} has no boxes to learn from.")
    target, val = list_images(data.target), []
    if data.val:
        labelled = load_labelled(data.val, data.val_images, split="val")
        AP50Evaluator(labelled, source.class_names)  # refuses a set that it could not score
        val = labelled.records
        if shared := {each["file_name"] for each in val} & {each["file_name"] for each in source.records}:
            logger.warning("%d validation images are source images too, so the score will be too high.", len(shared))
    check_images([*(record["file_name"] for record in source.records + val), *target])

    sizes = [(record["height"], record["width"]) for record in source.records]
    height, width = sorted(sizes, key=np.prod)[len(sizes) // 2]
    shares = [
        (x2 - x1) * (y2 - y1) / (h * w)
        for (h, w), boxes in zip(sizes, objects, strict=True)
        for x1, y1, x2, y2 in boxes
    ]
    return Survey(
        class_names=source.class_names,
        source_images=len(sizes),
        target_images=len(target),
        val_images=len(val),
        boxes=len(shares),
        crowded=int(np.percentile([len(boxes) for boxes in objects], 95)),
        size=(height, width),
        small_box=float(np.sqrt(np.percentile(shares, 25) * height * width)),
    )
