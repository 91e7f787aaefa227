"""Gives an image the look of another and leaves its objects where they are. Images are float [3, H, W] in 0..255."""

import torch
import torch.nn.functional as F
from torch import Tensor


def match_histogram(image: Tensor, style: Tensor) -> Tensor:
    """Map each channel's values, in order, to those of `style`."""
    levels = image.round().clamp(0, 255).long().flatten(1)
    shares = _histogram(levels)
    ranks = shares.cumsum(1) - shares / 2
    table = torch.searchsorted(_histogram(style.long().flatten(1)).cumsum(1), ranks).clamp(max=255)
    return table.to(image.dtype).gather(1, levels).view_as(image)


def _histogram(levels: Tensor) -> Tensor:
    """[3, pixels] to each level's share, [3, 256]."""
    counts = levels.new_zeros(3, 256).scatter_add_(1, levels, torch.ones_like(levels))
    return counts / levels.shape[1]


def match_lighting(image: Tensor, style: Tensor, cells: int, contrast: float = 1.0) -> Tensor:
    """Take the colour and the contrast of `style`, region by region: a dark sky, or fog that thickens upwards.

    The regions are a smoothed grid of `cells` by `cells`, too coarse to carry an object over. `contrast` scales
    what is taken.
    """

    def spread(detail: Tensor) -> Tensor:
        return _smoothed(detail.abs().mean(0, keepdim=True), cells, image) + 1

    detail = image - _smoothed(image, cells, image)
    # A large gain would turn a plain sky into noise.
    gain = (spread(style - _smoothed(style, cells, style)) / spread(detail)).clamp(max=1.5)
    return (_smoothed(style, cells, image) + contrast * gain * detail).clamp(0, 255)


def match_highlights(relit: Tensor, image: Tensor, style: Tensor, share: float, halo: float) -> Tensor:
    """Make the most colourful small spots of `image` glow in `relit` as far as the highlights of `style` stand out.

    At night these are lamps and signs. A style with no highlights, such as fog, changes next to nothing.

    Args:
        share: of the pixels that glow.
        halo: the width of the glow, as a share of the short side.
    """

    def smoothed(values: Tensor, width: float) -> Tensor:
        return _smoothed(
            values, [max(round(side / (width * min(image.shape[1:]))), 1) for side in image.shape[1:]], image
        )

    colour = image - image.mean(0)
    unusual = (colour - smoothed(colour, 0.06).clamp(min=0)).clamp(min=0)
    strength = unusual.amax(0)
    dim, bright = _highest(strength, share), _highest(strength, share / 5)
    hue = (unusual / (strength + 1) + image / (image.amax(0) + 1)) / 2
    light = hue * ((strength - dim) / (bright - dim + 1)).clamp(0, 1)
    room = _highest((style - _smoothed(style, 8, style)).amax(0), 0.001)
    return (relit + room * (light + 1.5 * smoothed(smoothed(light, halo), 0.7 * halo))).clamp(0, 255)


def _smoothed(values: Tensor, cells: int | list[int], like: Tensor) -> Tensor:
    return F.interpolate(F.adaptive_avg_pool2d(values[None], cells), like.shape[1:], mode="bilinear")[0]


def _highest(values: Tensor, share: float) -> Tensor:
    """The value that this share of [H, W] `values` reach."""
    return values.flatten().topk(max(round(share * values.numel()), 1), sorted=False).values.min()
