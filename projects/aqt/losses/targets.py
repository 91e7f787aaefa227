"""The labelled boxes of a batch."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Targets:
    """B images' boxes, each image's list padded to the longest, N."""

    classes: Tensor  # [B, N]
    boxes: Tensor  # [B, N, 4], (cx, cy, w, h) relative to the unpadded image
    counts: list[int]  # how many of each image's N are real
    doubtful: Tensor | None = None  # [B, N]. A prediction that matches such a box learns nothing.
    step_images: int = 0  # labelled images in this process's whole step, if B is only a part
