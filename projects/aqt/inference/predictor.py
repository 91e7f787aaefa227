"""Detects objects in images with a trained checkpoint."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, overload

import numpy as np
import torch
from detectron2.structures import Instances
from PIL import Image

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import build_detector, check_finite
from aqt.data.images.bit_depth import to_8_bits
from aqt.data.images.reading import DECODING_ERRORS, read_image, upright_rgb
from aqt.meta_arch.partner import PARTNER_IMAGE
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import autocast, checked_device, choose_precision, default_device

Picture = str | os.PathLike | Image.Image | np.ndarray
Sample = dict[str, Any]  # the model's input for one image


class Predictor:
    """A trained detector, built from its checkpoint alone. It gives the boxes that evaluation scores.

    For example:

        predictor = aqt.Predictor("run/model_final.pth")
        found = predictor("street.jpg")
        found = predictor.confident(found)
    """

    def __init__(
        self, weights: str | os.PathLike, *, device: str = "", precision: str = "auto", batch_size: int = 0
    ) -> None:
        """
        Args:
            weights: a checkpoint that aqt saved, or transformers' DETR or Deformable DETR.
            device: by default a GPU if there is one.
            precision: auto, float32, bfloat16 or float16.
            batch_size: the most images that go at once; by default 8 on a GPU and 2 on the CPU. Only
                neighbours of one size share a batch, since padding would change their boxes.
        """
        self.device = checked_device(device or default_device())
        self.precision = choose_precision(precision, self.device)
        self.batch_size = batch_size or (2 if self.device.type == "cpu" else 8)
        if not isinstance(weights, str | os.PathLike):
            raise InputError(f"The weights must be a path or a hub name, not {type(weights).__name__}.")
        self.origin = os.fspath(weights)
        checkpoint = read_checkpoint(weights)
        if "architecture" not in checkpoint:
            raise InputError(
                f"{self.origin} was not saved by aqt, so it does not describe its model. "
                "Give it to a recipe as MODEL.WEIGHTS, with aqt train --eval-only."
            )
        self.model, self.mapper = build_detector(checkpoint, self.origin, self.device)
        self.class_names: list[str] = self.model.class_names
        self.thresholds: dict[str, float] = self.model.thresholds
        self.model.detector.may_use_int8 = precision == "auto"

    @overload
    def __call__(self, images: Picture) -> Instances: ...

    @overload
    def __call__(self, images: Sequence[Picture]) -> list[Instances]: ...

    def __call__(self, images: Picture | Sequence[Picture]) -> Instances | list[Instances]:
        """Detect in a path, a PIL image or an array, or in each of a list of them.

        An array is RGB [H, W, 3] or grey [H, W], of uint8, uint16, int16, uint32 or int32. More than 8 bits are
        scaled as a file's are.

        The `Instances` are on the CPU, best first: `pred_boxes` in the image's pixels, `scores`, and
        `pred_classes`, which index `class_names`.
        """
        if isinstance(images, Picture) or not isinstance(images, Iterable):
            return next(self.stream([images]))
        return list(self.stream(images))

    def confident(self, found: Instances) -> Instances:
        """An image's detections that reach their class's score in `thresholds`, as `aqt predict` keeps them."""
        return found[self.model.is_confident(found)]

    def stream(self, images: Iterable[Picture]) -> Iterator[Instances]:
        """Yield the detections in each of any number of images, of which one batch is in memory at a time."""
        return self.detect(map(self.prepare, images))

    def prepare(self, image: Picture) -> Sample:
        """Read and resize one image for `detect`. Any thread may call it."""
        return self.mapper.from_pixels(_pixels(image))

    def detect(self, samples: Iterable[Sample]) -> Iterator[Instances]:
        """Run the model on samples from `prepare`, and yield each one's detections in order."""
        for _, same_size in groupby(samples, key=_image_shapes):
            while batch := list(islice(same_size, self.batch_size)):
                with torch.no_grad(), autocast(self.device, self.precision):
                    outputs = self.model(batch)
                for output in outputs:
                    found = output["instances"].to("cpu")
                    check_finite(found, self.origin)
                    yield found


def _image_shapes(sample: Sample) -> list[torch.Size]:
    return [sample[key].shape for key in ("image", PARTNER_IMAGE) if key in sample]


def _pixels(image: Picture) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return read_image(os.fspath(image))
    if isinstance(image, Image.Image):
        if 0 in image.size:
            raise InputError("The PIL image is empty.")
        try:
            return upright_rgb(image)
        except DECODING_ERRORS as error:
            raise InputError(f"Cannot read the PIL image: {error}") from None
    if isinstance(image, np.ndarray) and _is_picture(image):
        if image.dtype != np.uint8:
            image = to_8_bits(image)
        if image.ndim == 2:
            image = np.dstack([image] * 3)
        return image
    found = type(image).__name__
    if isinstance(image, np.ndarray):
        found = f"{image.dtype} {list(image.shape)}"
    raise InputError(
        "An image must be a path, a PIL image, an RGB uint8 or uint16 array [H, W, 3], "
        f"or a grey one [H, W], not {found}."
    )


def _is_picture(array: np.ndarray) -> bool:
    is_grey_or_rgb = array.ndim == 2 or array.shape[2:] == (3,)
    return is_grey_or_rgb and array.size > 0 and array.dtype.name in ("uint8", "uint16", "int16", "uint32", "int32")
