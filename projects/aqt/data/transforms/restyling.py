"""Gives an image the look of another and leaves its objects where they are. Images are float [3, H, W] in 0..255."""

import torch
import torch.nn.functional as F
from torch import Tensor


def match_histogram(image: Tensor, style: Tensor) -> Tensor:
    """Remap each channel of `image` [3, H, W] monotonically, so that it has the histogram of `style`."""
    levels = image.round().clamp(0, 255).long().flatten(1)
    shares = _histogram(levels)
    ranks = shares.cumsum(1) - shares / 2
    table = torch.searchsorted(_histogram(style.long().flatten(1)).cumsum(1), ranks).clamp(max=255)
    return table.to(image.dtype).gather(1, levels).view_as(image)


def _histogram(levels: Tensor) -> Tensor:
    """[3, pixels] to each level's share, [3, 256]."""
    counts = levels.new_zeros(3, 256).scatter_add_(1, levels, torch.ones_like(levels))
    return counts / levels.shape[1]


def match_lighting(image: Tensor, style: Tensor, cells: int) -> Tensor:
    """Take the colour and the contrast of `style`, region by region: a dark sky, or fog that thickens upwards.

    The regions are a smoothed grid of `cells` by `cells`, too coarse to carry an object over.
    """

    def regional(values: Tensor, like: Tensor) -> Tensor:
        coarse = F.adaptive_avg_pool2d(values[None], cells)
        return F.interpolate(coarse, like.shape[1:], mode="bilinear")[0]

    def contrast(detail: Tensor) -> Tensor:
        return regional(detail.abs().mean(0, keepdim=True), image) + 1

    detail = image - regional(image, image)
    # A large gain would turn a plain sky into noise.
    gain = (contrast(style - regional(style, style)) / contrast(detail)).clamp(max=1.5)
    return (regional(style, image) + gain * detail).clamp(0, 255)
