"""From a checkpoint and images to boxes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, overload

import numpy as np
import torch
from detectron2.structures import Instances
from PIL import Image

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import apply_checkpoint
from aqt.config.description import rebuild
from aqt.data.images import read_image, upright_rgb
from aqt.errors import InputError
from aqt.hardware import autocast, checked_device, choose_precision, default_device

Picture = str | os.PathLike | Image.Image | np.ndarray
Sample = dict[str, Any]  # the model's input for one image


class Predictor:
    """A trained detector, built from its checkpoint alone. It gives the boxes that evaluation scores."""

    def __init__(
        self, weights: str | os.PathLike, *, device: str = "", precision: str = "auto", batch_size: int = 0
    ) -> None:
        """
        Args:
            weights: a checkpoint that aqt saved.
            device: by default a GPU if there is one.
            precision: auto, float32, bfloat16 or float16.
            batch_size: the most images that go at once; by default 8 on a GPU and 2 on the CPU. Only
                neighbours of one size share a batch, since padding would change their boxes.
        """
        self.device = checked_device(device or default_device())
        self.precision = choose_precision(precision, self.device)
        self.batch_size = batch_size or (2 if self.device.type == "cpu" else 8)
        checkpoint, origin = read_checkpoint(weights), os.fspath(weights)
        if "aqt_format" not in checkpoint:
            raise InputError(
                f"{origin} was not saved by aqt, so it does not describe its model. "
                "Give it to a recipe as MODEL.WEIGHTS, with aqt train --eval-only."
            )
        with torch.random.fork_rng(devices=[]):  # Drawing the first weights must not move the caller's generator.
            self.model = rebuild(checkpoint["architecture"] | {"adapters": {}}, origin)
        apply_checkpoint(self.model, checkpoint, origin)
        self.model.to(self.device).eval()
        self.class_names: list[str] = self.model.class_names
        self.mapper = rebuild(checkpoint["preprocessing"], origin)

    @overload
    def __call__(self, images: Picture) -> Instances: ...

    @overload
    def __call__(self, images: Sequence[Picture]) -> list[Instances]: ...

    def __call__(self, images: Picture | Sequence[Picture]) -> Instances | list[Instances]:
        """Detect in a path, a PIL image or an RGB uint8 [H, W, 3] array, or in each of a list of them.

        The `Instances` are on the CPU, best first: `pred_boxes` in the image's pixels, `scores`, and
        `pred_classes`, which index `class_names`.
        """
        if isinstance(images, Picture):
            return next(self.stream([images]))
        return list(self.stream(images))

    def stream(self, images: Iterable[Picture]) -> Iterator[Instances]:
        """The same for any number of images, of which one batch is in memory at a time."""
        return self.detect(map(self.prepare, images))

    def prepare(self, image: Picture, name: str = "An image") -> Sample:
        """The first half of `stream`: read and resize one image. Any thread may call it. Errors use `name`."""
        pixels = _pixels(image)
        try:
            return self.mapper.from_pixels(pixels)
        except ValueError as error:  # A side of a very thin image rounds to 0.
            raise InputError(f"{name} of {pixels.shape[1]}x{pixels.shape[0]} cannot be resized: {error}") from None

    def detect(self, samples: Iterable[Sample]) -> Iterator[Instances]:
        """The second half: run the model on what `prepare` gave."""
        for _, same_size in groupby(samples, key=lambda sample: sample["image"].shape):
            while batch := list(islice(same_size, self.batch_size)):
                with torch.no_grad(), autocast(self.device, self.precision):
                    outputs = self.model(batch)
                yield from (output["instances"].to("cpu") for output in outputs)


def _pixels(image: Picture) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return read_image(os.fspath(image))
    if isinstance(image, Image.Image):
        try:
            return upright_rgb(image)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the PIL image: {error}") from None
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size:
        return image
    found = f"{image.dtype} {list(image.shape)}" if isinstance(image, np.ndarray) else type(image).__name__
    raise InputError(f"An image must be a path, a PIL image or an RGB uint8 array [H, W, 3], not {found}.")
