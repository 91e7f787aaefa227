"""Merges two detectors' boxes with fixed shapes, so that it exports as it runs.

Shapes: B images, N and M detections of the two, K classes.
"""

import torch
from torch import Tensor

from aqt.layers.boxes import iou_and_giou, to_centre_and_size
from aqt.layers.detections import Detections
from aqt.layers.precision import without_autocast

_MIN_IOU = 0.5
_TINY = 1e-12


def fuse(first: Detections, second: Detections, score_shares: Tensor, corner_shares: Tensor) -> Detections:
    """The N best of two detectors' boxes, where each pair that shows one object has become one box.

    A score is the weighted mean of the two, and a detector that lacks the box gives 0. So agreement ranks highest.

    Args:
        score_shares: [K], in 0..1: the weight of `second` in each class's scores.
        corner_shares: [K], in 0..1: the same for a pair's corners, of which the surer detector gets more.
    """
    pairs = _pair_up(first, second)  # [B, N, M]
    with without_autocast(pairs.device):  # In half precision a corner would be off by pixels.
        paired_scores, paired_corners = (pairs @ second.scores[..., None])[..., 0], pairs @ second.corners
    share, corner_share = score_shares[first.classes], corner_shares[first.classes]
    scores = (1 - share) * first.scores + share * paired_scores
    pull = corner_share * paired_scores
    pull = pull / (pull + (1 - corner_share) * first.scores + _TINY)
    corners = first.corners + pull[..., None] * (paired_corners - first.corners)

    unpaired_scores = score_shares[second.classes] * second.scores * (1 - pairs.sum(dim=1))
    scores, best = torch.cat((scores, unpaired_scores), dim=1).topk(first.scores.shape[1], dim=1)
    corners = torch.cat((corners, second.corners), dim=1).gather(1, best[..., None].expand(-1, -1, 4))
    corners = corners * (scores > 0)[..., None]  # What only fills the list must match no label.
    return Detections(corners, scores, torch.cat((first.classes, second.classes), dim=1).gather(1, best))


def _pair_up(first: Detections, second: Detections) -> Tensor:
    """[B, N, M]: 1 where two boxes of a class overlap, and each is the other's best match by overlap and score."""
    iou = iou_and_giou(to_centre_and_size(first.corners)[:, :, None], to_centre_and_size(second.corners)[:, None])[0]
    can_pair = (iou >= _MIN_IOU) & (first.classes[:, :, None] == second.classes[:, None])
    fit = torch.where(can_pair, iou * first.scores[:, :, None] * second.scores[:, None], 0.0)
    rows, columns = (torch.arange(size, device=fit.device) for size in fit.shape[1:])
    is_mutual = (fit.argmax(dim=2)[:, :, None] == columns) & (fit.argmax(dim=1)[:, None] == rows[:, None])
    return (is_mutual & (fit > 0)).to(fit.dtype)
