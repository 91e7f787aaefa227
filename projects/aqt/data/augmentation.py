"""From a dataset's records to the model's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances

from aqt.data.images import read_image


class Sometimes(T.Augmentation):
    """Applies a chain of augmentations as a whole, with the given probability."""

    def __init__(self, *, augmentations: Sequence[T.Augmentation], probability: float) -> None:
        self.augmentations = T.AugmentationList(list(augmentations))
        self.probability = probability

    def __call__(self, aug_input: T.AugInput) -> T.Transform:
        return self.augmentations(aug_input) if np.random.rand() < self.probability else T.NoOpTransform()


def resize(*, short_sides: Sequence[int], max_long_side: int = 0, sampling: str = "choice") -> T.Augmentation:
    """Detectron2's `ResizeShortestEdge`, for sizes as configs hold them. A `max_long_side` of 0 sets no limit."""
    return T.ResizeShortestEdge(list(short_sides), max_long_side or np.inf, sampling)


class Mapper:
    """Reads and augments a record's image. If the record has `annotations`, they become `instances`."""

    def __init__(self, *, augmentations: Sequence[T.Augmentation]) -> None:
        self.augmentations = T.AugmentationList(list(augmentations))

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in record.items() if key != "annotations"}
        return kept | self.from_pixels(read_image(record["file_name"]), record.get("annotations"))

    def from_pixels(self, pixels: np.ndarray, annotations: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """`pixels` is RGB uint8 [H, W, 3]."""
        view = T.AugInput(pixels)
        transform = self.augmentations(view)
        sample: dict[str, Any] = {"height": pixels.shape[0], "width": pixels.shape[1]}
        sample["image"] = torch.from_numpy(view.image.transpose(2, 0, 1).copy())
        if annotations is not None:
            sample["instances"] = _instances(annotations, transform, view.image.shape[:2])
        return sample


def _instances(annotations: list[dict[str, Any]], transform: T.Transform, size: tuple[int, int]) -> Instances:
    objects = [annotation for annotation in annotations if not annotation.get("iscrowd")]
    corners = [BoxMode.convert(entry["bbox"], entry["bbox_mode"], BoxMode.XYXY_ABS) for entry in objects]
    boxes = Boxes(torch.from_numpy(transform.apply_box(np.array(corners, dtype=np.float64).reshape(-1, 4))))
    boxes.clip(size)
    classes = torch.tensor([entry["category_id"] for entry in objects], dtype=torch.int64)
    return Instances(size, gt_boxes=boxes, gt_classes=classes)[boxes.nonempty()]
