"""From a detector's scores and boxes to its detections, in PyTorch and in an exported graph alike.

Shapes: B images, Q queries, K classes, N detections.
"""

import torch
from torch import Tensor

from aqt.layers.boxes import to_corners


def best_detections(scores: Tensor, boxes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The N = min(count, Q * K) best pairs of a query and a class, best first.

    Args:
        scores: [B, Q, K].
        boxes: [B, Q, 4], as (cx, cy, w, h) relative to the image.

    Returns:
        Corners (x0, y0, x1, y1) in 0..1 [B, N, 4], scores [B, N] and classes [B, N].
    """
    pairs = scores.flatten(1)
    best_scores, best = pairs.topk(torch.sym_min(count, pairs.shape[1]), dim=1)
    queries, classes = best // scores.shape[2], best % scores.shape[2]
    corners = to_corners(boxes.gather(1, queries[..., None].expand(-1, -1, 4))).clamp(0, 1)
    return corners, best_scores, classes
