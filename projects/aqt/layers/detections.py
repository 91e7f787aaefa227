"""From a detector's scores and boxes to its detections, in PyTorch and in an exported graph alike.

Shapes: B images, Q candidate boxes, K classes, N detections.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from aqt.layers.boxes import to_corners


class Detections(NamedTuple):
    """N scored boxes in each of B images."""

    corners: Tensor  # [B, N, 4], as (x0, y0, x1, y1) in 0..1, relative to the unpadded image
    scores: Tensor  # [B, N], in 0..1
    classes: Tensor  # [B, N]


def best_detections(scores: Tensor, boxes: Tensor, count: int) -> Detections:
    """The N = min(count, Q * K) best pairs of a box and a class, best first.

    Args:
        scores: [B, Q, K].
        boxes: [B, Q, 4], as (cx, cy, w, h) relative to the unpadded image.
    """
    pairs = scores.flatten(1)
    best_scores, best = pairs.topk(torch.sym_min(count, pairs.shape[1]), dim=1)
    queries, classes = best // scores.shape[2], best % scores.shape[2]
    corners = to_corners(boxes.gather(1, queries[..., None].expand(-1, -1, 4))).clamp(0, 1)
    return Detections(corners, best_scores, classes)
