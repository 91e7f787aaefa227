"""Strong augmentation of a step's images. It changes pixels only, so boxes stay where they are.

The trainer applies it, and not a loader, since restyling needs both domains and the teacher needs the plain images.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as TF
from torch import Tensor

from aqt.data.streams import Sample
from aqt.data.transforms.restyling import match_histogram, match_lighting
from aqt.layers.precision import without_autocast
from aqt.runtime.settings import CHANCE, SHARE, Settings, setting, with_settings

MASK_CELLS = 18  # along the image's short side
_MAX_NOISE = 5  # grey levels, as a standard deviation


class ViewSettings(Settings, section="INPUT.STRONG", node="train.views"):
    """The settings of `StrongViews`."""

    restyle: float = setting(0.0, "the chance that a source image takes the look of a target image", CHANCE)
    restyle_by: str = setting(
        "lighting", "`lighting` region by region, or the `histogram` with some noise", ("lighting", "histogram")
    )
    colour: float = setting(0.0, "the chance of colour jitter and blur, for any other image", CHANCE)
    mask: float = setting(0.0, "the share of a target image's blocks that are hidden from the student", SHARE)


@with_settings(ViewSettings)
class StrongViews:
    """Restyles or recolours source images, and recolours and masks target images."""

    def __init__(self, **settings: Any) -> None:
        self.settings = ViewSettings(**settings)

    def __call__(
        self, source: Sequence[Sample], target: Sequence[Sample], seeds: Sequence[Sequence[int]]
    ) -> tuple[list[Sample], list[Sample]]:
        """Copies of the samples with another `image`. The n-th seed decides the n-th image of each domain."""
        source_views, target_views = [], []
        # Autocast would round pixels, and CUDA's rules would leave the steps below with mixed dtypes.
        with without_autocast([*source, *target][0]["image"].device):
            for index, sample in enumerate(source):
                style = target[index % len(target)]["image"] if target else None
                source_views.append(sample | {"image": self._source_view(sample["image"], style, seeds[index])})
            for index, sample in enumerate(target):
                target_views.append(sample | {"image": self._target_view(sample["image"], seeds[index])})
        return source_views, target_views

    def _source_view(self, image: Tensor, style: Tensor | None, seed: Sequence[int]) -> Tensor:
        random, image = np.random.default_rng(seed), image.float()
        if style is not None and random.random() < self.settings.restyle:
            restyle = restyled if self.settings.restyle_by == "lighting" else _restyled_by_histogram
            image = restyle(image, style.float(), random)
        elif random.random() < self.settings.colour:
            image = _recoloured(image, random)
        return image.round().byte()

    def _target_view(self, image: Tensor, seed: Sequence[int]) -> Tensor:
        random, image = np.random.default_rng([*seed, 1]), image.float()
        if random.random() < self.settings.colour:
            image = _recoloured(image, random)
        return _masked(image, self.settings.mask, random).round().byte()


def restyled(image: Tensor, style: Tensor, random: np.random.Generator) -> Tensor:
    """`image` with the lighting of `style` and perhaps its histogram. Both are float [3, H, W] in 0..255."""
    image = match_lighting(_blurred(image, random), style, cells=int(random.integers(2, 7)))
    if random.random() < 0.5:
        image = match_histogram(image, style)
    return image


def _restyled_by_histogram(image: Tensor, style: Tensor, random: np.random.Generator) -> Tensor:
    """The noise drowns faint detail, which a foundation model would see here but a camera would not have kept."""
    image = _blurred(match_histogram(image, style), random)
    noise = torch.from_numpy(random.standard_normal(image.shape, dtype=np.float32)).to(image, non_blocking=True)
    return (image + random.uniform(0, _MAX_NOISE) * noise).clamp(0, 255)


def _recoloured(image: Tensor, random: np.random.Generator) -> Tensor:
    image = TF.adjust_brightness(image / 255, random.uniform(0.6, 1.4))
    image = TF.adjust_contrast(image, random.uniform(0.6, 1.4))
    stays_in_colour = random.random() < 0.8
    image = TF.adjust_saturation(image, random.uniform(0.6, 1.4) if stays_in_colour else 0)
    return _blurred(image, random).mul(255).clamp(0, 255)


def _blurred(image: Tensor, random: np.random.Generator) -> Tensor:
    """Blur with a chance of one half. The blur grows with the image, so that it hides as much at every size."""
    sigma = random.uniform(0.1, 1.0) * min(image.shape[1:]) / 288
    side = 2 * round(2 * sigma) + 1
    if random.random() < 0.5:
        image = TF.gaussian_blur(image, [side, side], [sigma, sigma])
    return image


def _masked(image: Tensor, share: float, random: np.random.Generator) -> Tensor:
    cells = [round(MASK_CELLS * side / min(image.shape[1:])) for side in image.shape[1:]]
    hidden = torch.from_numpy(random.random(cells) < share).to(image, non_blocking=True)
    return image.lerp(image.mean((1, 2), keepdim=True), F.interpolate(hidden[None, None], image.shape[1:])[0])
