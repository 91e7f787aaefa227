"""Runs a detector over a set of images."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from tqdm import trange

from aqt.crosscheck.images import ImageSet
from aqt.data.transforms.augmentation import Mapper
from aqt.detectors import Detections, Detector
from aqt.runtime.feature_cache import FeatureCache, digest
from aqt.runtime.hardware import autocast

Found = list[Detections]  # for each image of a set, a batch of one on the CPU


class SetDetector:
    """A detector with its preprocessing. With a cache, it looks at no image twice, also in a later run."""

    def __init__(
        self,
        name: str,
        detector: Detector,
        mapper: Mapper,
        *,
        count: int,
        precision: torch.dtype,
        cache: FeatureCache | None = None,
    ) -> None:
        """`name` is for the progress bar, and `count` is the number of detections in an image."""
        self.name, self.detector, self.mapper = name, detector, mapper
        self.count, self.precision, self.cache = count, precision, cache
        description = f"{detector.settings} {count} {precision} {detector.may_use_int8}".encode()
        weights = [detector.pixel_mean, detector.pixel_std, *detector.state_dict().values()]
        self._digest = digest(description, weights) if cache else b""

    def __call__(self, images: ImageSet) -> Found:
        """The detections in each image."""
        found = []
        for index in trange(
            len(images), desc=f"{self.name}, on the {images.title}", unit=" images", disable=not images
        ):
            image = self.mapper.from_pixels(images.pixels(index))["image"]
            table = self.cached(image, partial(self._detect, image))
            found.append(Detections(table[..., :4], table[..., 4], table[..., 5].long()))
        return found

    def cached(self, image: Tensor, compute: Callable[[], Tensor]) -> Tensor:
        """What an earlier call computed for these pixels, or else the result of `compute`."""
        if self.cache is None:
            return compute()
        return self.cache.get(digest(self._digest + str(image.shape).encode(), [image]).hex(), compute)

    @torch.no_grad()
    def _detect(self, image: Tensor) -> Tensor:
        """[1, N, 6]: the corners, the score and the class."""
        with autocast(self.detector.pixel_mean.device, self.precision):
            corners, scores, classes = self.detector.detect([image], self.count)
        return torch.cat((corners, scores[..., None], classes[..., None]), dim=-1).float().cpu()
