"""DETR's loss.

Shapes: D layers, B images, Q predictions, K classes, M matches in each layer.
"""

from typing import Any

from torch import Tensor

from aqt.detectors.set_prediction.loss import Index, MatchingLoss, MatchingSettings
from aqt.detectors.targets import Targets
from aqt.runtime.settings import setting, with_settings


class SoftmaxSettings(MatchingSettings):
    """The settings of `SoftmaxSetLoss`."""

    no_object_weight: float = setting(0.1, "the weight of the no-object class in the cross-entropy")


@with_settings(SoftmaxSettings)
class SoftmaxSetLoss(MatchingLoss):
    """The matching loss with a cross-entropy as its class term: a weighted mean over all predictions.

    The last class is no-object.
    """

    settings: SoftmaxSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = SoftmaxSettings(**settings)

    def class_cost(self, logits: Tensor) -> Tensor:
        return -logits.softmax(-1)

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        cross_entropy = -logits.log_softmax(-1)
        as_background = self.settings.no_object_weight * cross_entropy[..., -1]
        return as_background.index_put(matched[:3], counted * cross_entropy[matched]).sum(dim=(1, 2))

    def class_count(self, logits: Tensor, targets: Targets, box_count: float | Tensor) -> float | Tensor:
        predictions = (targets.step_images or logits.shape[1]) * logits.shape[2]
        return box_count + self.settings.no_object_weight * (predictions - box_count)
