"""The labelled boxes of a batch."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Targets:
    """The boxes of B images, on the detector's device. Each image's list is padded to the longest, N."""

    classes: Tensor  # [B, N]
    boxes: Tensor  # [B, N, 4], (cx, cy, w, h) relative to the unpadded image
    counts: list[int]  # how many of each image's N are real
    doubtful: Tensor | None = None  # [B, N], for pseudo-labels. Such a box is neither an object nor background.
    step_images: int = 0  # labelled images in this process's whole step, if B is only a part of it
    crowds: Tensor | None = None  # [B, M, 4], like `boxes` and padded with zeros: regions that are not background
