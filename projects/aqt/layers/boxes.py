"""Box arithmetic. Boxes are [..., 4], and two arguments broadcast against each other."""

import torch
from torch import Tensor


def to_corners(boxes: Tensor) -> Tensor:
    """Convert boxes [..., 4] from (cx, cy, w, h) to (x0, y0, x1, y1)."""
    centre, size = boxes.chunk(2, dim=-1)
    return torch.cat((centre - size / 2, centre + size / 2), dim=-1)


def to_centre_and_size(boxes: Tensor) -> Tensor:
    """Convert boxes [..., 4] from (x0, y0, x1, y1) to (cx, cy, w, h)."""
    low, high = boxes.chunk(2, dim=-1)
    return torch.cat(((low + high) / 2, high - low), dim=-1)


def iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the IoU and the generalised IoU, each [...], of two broadcastable sets of (cx, cy, w, h) boxes."""
    ax0, ay0, ax1, ay1 = to_corners(first).unbind(-1)
    bx0, by0, bx1, by1 = to_corners(second).unbind(-1)
    overlap = (ax1.minimum(bx1) - ax0.maximum(bx0)).relu() * (ay1.minimum(by1) - ay0.maximum(by0)).relu()
    union = first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3] - overlap
    hull = (ax1.maximum(bx1) - ax0.minimum(bx0)) * (ay1.maximum(by1) - ay0.minimum(by0))
    iou = overlap / union
    return iou, iou - (hull - union) / hull


def logit(probability: Tensor) -> Tensor:
    """The inverse of the sigmoid, finite at 0 and 1."""
    return torch.log(probability.clamp(min=1e-5) / (1 - probability).clamp(min=1e-5))
