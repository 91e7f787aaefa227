"""Non-maximum suppression with fixed shapes, so that it exports as it runs and a GPU is never waited for.

Shapes: B images, N detections.
"""

import torch

from aqt.layers.boxes import iou_and_giou, to_centre_and_size
from aqt.layers.detections import Detections
from aqt.layers.precision import without_autocast

# Each round settles one more link of a chain of boxes that suppress each other (Zheng et al., 2020).
_ROUNDS = 8
# A suppressed box keeps this share of its score. It then passes no useful threshold, and still has a fixed rank.
_SUPPRESSED = 1e-3


def suppress_duplicates(candidates: Detections, count: int, *, max_iou: float, voting_iou: float) -> Detections:
    """The `count` best of `candidates`, which come best first, once those that overlap a better one are put last.

    Each box also moves to the mean of the boxes of its class that overlap it by `voting_iou`, weighted by their scores.
    """
    corners, scores, classes = candidates
    boxes = to_centre_and_size(corners)
    iou = iou_and_giou(boxes[:, :, None], boxes[:, None])[0]  # [B, N, N]
    iou = torch.where((iou > 0) & (classes[:, :, None] == classes[:, None]), iou, 0.0)  # Empty boxes give NaN.
    ranks = torch.arange(scores.shape[1], device=scores.device)
    suppresses = ((iou > max_iou) & (ranks[:, None] < ranks)).to(scores.dtype)
    kept = torch.ones_like(scores)
    for _ in range(_ROUNDS):
        kept = ((kept[:, None] @ suppresses)[:, 0] == 0).to(scores.dtype)

    votes = ((iou > voting_iou) | (ranks[:, None] == ranks)) * (scores[:, None] + 1e-9)
    with without_autocast(corners.device):  # In half precision a corner would be off by pixels.
        corners = votes @ corners / votes.sum(dim=-1, keepdim=True)
    scores, best = (scores * (kept + (1 - kept) * _SUPPRESSED)).topk(torch.sym_min(count, scores.shape[1]), dim=1)
    return Detections(corners.gather(1, best[..., None].expand(-1, -1, 4)), scores, classes.gather(1, best))
