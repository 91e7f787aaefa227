"""Harder views of a step's images. They change pixels only, so boxes stay where they are.

They are made in the trainer and not in a loader, since they need both domains, and the teacher needs the plain images.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as TF
from torch import Tensor

from aqt.data.transforms.restyling import match_histogram, match_lighting
from aqt.layers.precision import without_autocast

Sample = dict[str, Any]

MASK_CELLS = 18  # along the image's short side


class StrongViews:
    def __init__(self, *, restyle: float, colour: float, mask: float) -> None:
        """
        Args:
            restyle: the chance that a source image takes the look of a target image of its step.
            colour: the chance of colour jitter and blur, for any other image.
            mask: the share of a target image's blocks that are hidden.
        """
        self.restyle, self.colour, self.mask = restyle, colour, mask

    def __call__(
        self, source: Sequence[Sample], target: Sequence[Sample], seeds: Sequence[Sequence[int]]
    ) -> tuple[list[Sample], list[Sample]]:
        """Copies with another `image`. The n-th seed decides the n-th image of each domain."""
        if not (self.restyle or self.colour or self.mask):
            return list(source), list(target)
        # Autocast would round pixels, and CUDA's rules would leave the steps below with mixed dtypes.
        with without_autocast(source[0]["image"].device):
            return self._views(source, target, seeds)

    def _views(
        self, source: Sequence[Sample], target: Sequence[Sample], seeds: Sequence[Sequence[int]]
    ) -> tuple[list[Sample], list[Sample]]:
        source_views, target_views = [], []
        for index, (sample, seed) in enumerate(zip(source, seeds, strict=True)):
            random, image = np.random.default_rng(seed), sample["image"].float()
            if target and random.random() < self.restyle:
                image = _restyled(image, target[index]["image"].float(), random)
            elif random.random() < self.colour:
                image = _recoloured(image, random)
            source_views.append(sample | {"image": image.round().byte()})
        for sample, seed in zip(target, seeds, strict=False):
            random, image = np.random.default_rng([*seed, 1]), sample["image"].float()
            if random.random() < self.colour:
                image = _recoloured(image, random)
            target_views.append(sample | {"image": _masked(image, self.mask, random).round().byte()})
        return source_views, target_views


def _restyled(image: Tensor, style: Tensor, random: np.random.Generator) -> Tensor:
    image = match_lighting(_blurred(image, random), style, cells=int(random.integers(2, 7)))
    return match_histogram(image, style) if random.random() < 0.5 else image


def _recoloured(image: Tensor, random: np.random.Generator) -> Tensor:
    image = TF.adjust_brightness(image / 255, random.uniform(0.6, 1.4))
    image = TF.adjust_contrast(image, random.uniform(0.6, 1.4))
    image = TF.adjust_saturation(image, random.uniform(0.6, 1.4) if random.random() < 0.8 else 0)
    return _blurred(image, random).mul(255).clamp(0, 255)


def _blurred(image: Tensor, random: np.random.Generator) -> Tensor:
    """Half of the time. The blur grows with the image, so that it hides as much at every size."""
    sigma = random.uniform(0.1, 1.0) * min(image.shape[1:]) / 288
    side = 2 * round(2 * sigma) + 1
    return TF.gaussian_blur(image, [side, side], [sigma, sigma]) if random.random() < 0.5 else image


def _masked(image: Tensor, share: float, random: np.random.Generator) -> Tensor:
    cells = [round(MASK_CELLS * side / min(image.shape[1:])) for side in image.shape[1:]]
    hidden = torch.from_numpy(random.random(cells) < share).to(image, non_blocking=True)
    return image.lerp(image.mean((1, 2), keepdim=True), F.interpolate(hidden[None, None], image.shape[1:])[0])
