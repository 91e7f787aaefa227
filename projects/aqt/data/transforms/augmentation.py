"""Turns a dataset's records into the model's inputs, with resizing and augmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances
from PIL import Image
from PIL.Image import Resampling

from aqt.data.images.reading import read_image
from aqt.runtime import limits
from aqt.runtime.errors import InputError


class Sometimes(T.Augmentation):
    """Applies a chain of augmentations as a whole, with the given probability."""

    def __init__(self, *, augmentations: Sequence[T.Augmentation], probability: float) -> None:
        self.augmentations = T.AugmentationList(list(augmentations))
        self.probability = probability

    def __call__(self, aug_input: T.AugInput) -> T.Transform:
        if np.random.rand() < self.probability:
            return self.augmentations(aug_input)
        return T.NoOpTransform()


class _ResizeAcrossThenDown(T.ResizeTransform):
    """Resizes the width first and then the height, which gives the same bytes everywhere.

    Pillow rounds between its two passes, and their order varies with the image's shape and with its release. An
    exported graph uses this fixed order too.
    """

    def apply_image(self, img: np.ndarray, interp: int | None = None) -> np.ndarray:
        if img.dtype != np.uint8 or img.shape[2:] != (3,):  # a mask, or an image that Pillow cannot hold
            return super().apply_image(img, interp)
        resample = self.interp if interp is None else interp
        across = Image.fromarray(img).resize((self.new_w, self.h), resample)
        return np.asarray(across.resize((self.new_w, self.new_h), resample))


class ResizeShortestEdge(T.ResizeShortestEdge):
    """Detectron2's resize, made safe for very thin images: no side rounds to 0, and none grows without bound."""

    def get_transform(self, image: np.ndarray) -> T.Transform:
        transform = super().get_transform(image)
        if not isinstance(transform, T.ResizeTransform):
            return transform
        return _resize_transform(image, transform.new_h, transform.new_w, self.interp)


class ResizeByEdges(T.Augmentation):
    """Scales the short side to `short_side`, or less if the long one would pass `max_size`, which 0 leaves open.

    It rounds as transformers does, which often differs by a pixel from Detectron2's `ResizeShortestEdge`.
    """

    def __init__(self, *, short_side: int, max_size: int = 0, interp: int = Resampling.BILINEAR) -> None:
        self.short_side, self.max_size, self.interp = short_side, max_size or np.inf, interp

    def get_transform(self, image: np.ndarray) -> T.Transform:
        height, width = image.shape[:2]
        short, long = sorted((height, width))
        is_too_long = long / short * self.short_side > self.max_size
        exact_short = self.max_size * short / long if is_too_long else self.short_side
        new_short = round(exact_short)
        new_long = long if new_short == short else int(exact_short * long / short)
        if height <= width:
            return _resize_transform(image, new_short, new_long, self.interp)
        return _resize_transform(image, new_long, new_short, self.interp)


class ResizeToFit(T.Augmentation):
    """Scales an image, in proportion, to the largest size within `height` and `width`. Sides are rounded down."""

    def __init__(self, *, height: int, width: int, interp: int = Resampling.BILINEAR) -> None:
        self.height, self.width, self.interp = height, width, interp

    def get_transform(self, image: np.ndarray) -> T.Transform:
        height, width = image.shape[:2]
        scale = min(self.height / height, self.width / width)
        return _resize_transform(image, int(height * scale), int(width * scale), self.interp)


class ResizeExactly(T.Augmentation):
    """Stretches every image to `height` and `width`, whatever its proportions. `interp` is one of Pillow's filters."""

    def __init__(self, *, height: int, width: int, interp: int = Resampling.BILINEAR) -> None:
        self.height, self.width, self.interp = height, width, interp

    def get_transform(self, image: np.ndarray) -> T.Transform:
        return _resize_transform(image, self.height, self.width, self.interp)


def _resize_transform(image: np.ndarray, new_height: int, new_width: int, interp: int) -> T.Transform:
    height, width = image.shape[:2]
    if new_height * new_width > limits.IMAGE_PIXELS:
        raise InputError(
            f"An image of {width}x{height} would be resized to {new_width}x{new_height}, which exceeds the limit of "
            f"{limits.IMAGE_PIXELS} pixels."
        )
    return _ResizeAcrossThenDown(height, width, max(new_height, 1), max(new_width, 1), interp)


def resize(*, short_sides: Sequence[int], max_long_side: int = 0, sampling: str = "choice") -> T.Augmentation:
    """`ResizeShortestEdge`, for sizes as configs hold them. A `max_long_side` of 0 sets no limit."""
    return ResizeShortestEdge(list(short_sides), max_long_side or np.inf, sampling)


class Mapper:
    """Reads and augments the image of a record, which is one of Detectron2's standard dicts.

    The result has the record's keys, `image` (RGB uint8 [3, H, W]), and the original `height` and `width`. If the
    record has `annotations`, they become `instances` and, for its crowd regions, `crowds`. Empty boxes are dropped.
    """

    def __init__(self, *, augmentations: Sequence[T.Augmentation]) -> None:
        self.augmentations = T.AugmentationList(list(augmentations))
        self.other_sizes: dict[str, Mapper] = {}  # The result also has each one's image, under its key.

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        sample = dict(record)
        annotations = sample.pop("annotations", None)
        return sample | self.from_pixels(read_image(record["file_name"]), annotations)

    def from_pixels(self, pixels: np.ndarray, annotations: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """Augment an image that is in memory, RGB uint8 [H, W, 3], and return the model's input for it."""
        view = T.AugInput(pixels)
        transform = self.augmentations(view)
        sample: dict[str, Any] = {"height": pixels.shape[0], "width": pixels.shape[1]}
        sample["image"] = torch.from_numpy(view.image.transpose(2, 0, 1).copy())
        for key, mapper in self.other_sizes.items():
            sample[key] = mapper.from_pixels(pixels)["image"]
        if annotations is not None:
            objects = [annotation for annotation in annotations if not annotation.get("iscrowd")]
            crowds = [annotation for annotation in annotations if annotation.get("iscrowd")]
            sample["instances"] = _instances(objects, transform, view.image.shape[:2])
            sample["crowds"] = _instances(crowds, transform, view.image.shape[:2])
        return sample


def _instances(annotations: list[dict[str, Any]], transform: T.Transform, size: tuple[int, int]) -> Instances:
    corners, class_ids = [], []
    for annotation in annotations:
        corners.append(BoxMode.convert(annotation["bbox"], annotation["bbox_mode"], BoxMode.XYXY_ABS))
        class_ids.append(annotation["category_id"])
    boxes = Boxes(torch.from_numpy(transform.apply_box(np.array(corners, dtype=np.float64).reshape(-1, 4))))
    boxes.clip(size)
    classes = torch.tensor(class_ids, dtype=torch.int64)
    return Instances(size, gt_boxes=boxes, gt_classes=classes)[boxes.nonempty()]
