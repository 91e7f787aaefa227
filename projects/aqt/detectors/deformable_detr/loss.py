"""Deformable DETR's loss.

Shapes: D layers, B images, Q predictions, K classes, M matches in each layer.
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from aqt.detectors.set_prediction.loss import Index, MatchingLoss, MatchingSettings
from aqt.runtime.settings import setting, with_settings


class FocalSettings(MatchingSettings):
    """The settings of `SetLoss`."""

    focal_alpha: float = setting(0.25, "the focal loss's weight of an object, against 1 minus it for background")
    focal_gamma: float = setting(2.0, "the focal loss's exponent")
    # From Align-DETR (Cai et al., 2023). Short runs gain from it. The paper's recipes do not use it.
    iou_aware: bool = setting(False, "a matched query learns score^0.25 x IoU^0.75, not 1. The small model uses it")


@with_settings(FocalSettings)
class SetLoss(MatchingLoss):
    """The matching loss with a sigmoid focal loss as its class term."""

    settings: FocalSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = FocalSettings(**settings)

    def _as_positive(self, logits: Tensor) -> Tensor:
        return self.settings.focal_alpha * (-logits).sigmoid() ** self.settings.focal_gamma * F.softplus(-logits)

    def _as_negative(self, logits: Tensor) -> Tensor:
        return (1 - self.settings.focal_alpha) * logits.sigmoid() ** self.settings.focal_gamma * F.softplus(logits)

    def class_cost(self, logits: Tensor) -> Tensor:
        return self._as_positive(logits) - self._as_negative(logits)

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        positives = logits[matched]
        if self.settings.iou_aware:
            quality = (positives.sigmoid() ** 0.25 * iou**0.75).detach().clamp(min=0.01)
            positive_loss = F.binary_cross_entropy_with_logits(positives, quality, reduction="none")
        else:
            positive_loss = self._as_positive(positives)
        return self._as_negative(logits).index_put(matched, counted * positive_loss).sum(dim=(1, 2, 3))
