"""The detection losses: a class term, L1 and GIoU over a Hungarian matching, for all layers at once.

Shapes: D layers, B images, Q predictions, K classes, N padded boxes, M matches in each layer.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqt.layers.boxes import iou_and_giou
from aqt.layers.predictions import Predictions
from aqt.losses.matcher import Matches, match
from aqt.losses.targets import Targets

Index = tuple[Tensor, Tensor, Tensor, Tensor]  # layer, image, prediction and class of each match, [D, M]


class MatchingLoss(nn.Module):
    """All but the class term."""

    def __init__(self, *, class_weight: float, l1_weight: float, giou_weight: float) -> None:
        """The weights are those of the loss and of the matching cost alike."""
        super().__init__()
        self.class_weight, self.l1_weight, self.giou_weight = class_weight, l1_weight, giou_weight

    def class_cost(self, logits: Tensor) -> Tensor:
        """[D, B, Q, K]: the cost of giving each prediction each class."""
        raise NotImplementedError

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        """[D]: summed over all predictions. `counted`, [D, M], is 0 for a match with a doubtful box."""
        raise NotImplementedError

    def class_count(self, logits: Tensor, targets: Targets, box_count: float | Tensor) -> float | Tensor:
        """What the class term is divided by."""
        return box_count

    def forward(self, predictions: Predictions, targets: Targets, box_count: float | Tensor) -> dict[str, Tensor]:
        """Weighted losses, each a sum divided by `box_count`.

        The last layer's are `loss_ce`, `loss_bbox` and `loss_giou`. Earlier layers' names end in their
        index, and the proposals' in `_enc`.
        """
        suffixes = [f"_{layer}" for layer in range(len(predictions.logits) - 1)] + [""]
        stages = [(predictions, targets)]
        if predictions.proposals is not None:
            stages.append((predictions.proposals, replace(targets, classes=torch.zeros_like(targets.classes))))
            suffixes.append("_enc")

        matches = match([self._cost(*stage) for stage in stages], targets.counts)
        terms = [self._terms(*stage, found, box_count) for stage, found in zip(stages, matches, strict=True)]
        names = [f"loss_{term}{suffix}" for suffix in suffixes for term in ("ce", "bbox", "giou")]
        return dict(zip(names, torch.cat(terms).flatten(), strict=True))

    @torch.no_grad()
    def _cost(self, predictions: Predictions, targets: Targets) -> Tensor:
        """[D, B, N, Q]"""
        by_class = self.class_cost(predictions.logits).transpose(2, 3)
        images = torch.arange(len(targets.classes), device=by_class.device)
        predicted, labelled = predictions.boxes[:, :, None], targets.boxes[:, :, None]
        return (
            self.class_weight * by_class[:, images[:, None], targets.classes]
            + self.l1_weight * (predicted - labelled).abs().sum(dim=-1)
            - self.giou_weight * iou_and_giou(predicted, labelled)[1]
        )

    def _terms(self, predictions: Predictions, targets: Targets, matches: Matches, box_count: float | Tensor) -> Tensor:
        """[D, 3]: each layer's weighted class, L1 and GIoU losses."""
        layer, image, prediction, target = matches
        predicted, labelled = predictions.boxes[layer, image, prediction], targets.boxes[image, target]
        iou, giou = iou_and_giou(predicted, labelled)  # [D, M]
        counted = 1.0 if targets.doubtful is None else (~targets.doubtful[image, target]).to(iou.dtype)
        matched = (layer, image, prediction, targets.classes[image, target])
        class_count = self.class_count(predictions.logits, targets, box_count)
        terms = (
            self.class_weight * self.class_losses(predictions.logits, matched, iou, counted) / class_count,
            self.l1_weight * (counted * (predicted - labelled).abs().sum(dim=-1)).sum(dim=1) / box_count,
            self.giou_weight * (counted * (1 - giou)).sum(dim=1) / box_count,
        )
        return torch.stack(terms, dim=1)


class SetLoss(MatchingLoss):
    """Deformable DETR's, with a sigmoid focal loss."""

    def __init__(
        self,
        *,
        class_weight: float,
        l1_weight: float,
        giou_weight: float,
        focal_alpha: float,
        focal_gamma: float,
        iou_aware: bool,
    ) -> None:
        """
        Args:
            iou_aware: a matched prediction learns a score that grows with its box's IoU, not 1
                (Align-DETR, Cai et al. 2023). Short runs gain from it. AQT's recipes do not use it.
        """
        super().__init__(class_weight=class_weight, l1_weight=l1_weight, giou_weight=giou_weight)
        self.focal_alpha, self.focal_gamma = focal_alpha, focal_gamma
        self.iou_aware = iou_aware

    def _as_positive(self, logits: Tensor) -> Tensor:
        return self.focal_alpha * (-logits).sigmoid() ** self.focal_gamma * F.softplus(-logits)

    def _as_negative(self, logits: Tensor) -> Tensor:
        return (1 - self.focal_alpha) * logits.sigmoid() ** self.focal_gamma * F.softplus(logits)

    def class_cost(self, logits: Tensor) -> Tensor:
        return self._as_positive(logits) - self._as_negative(logits)

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        positives = logits[matched]
        if self.iou_aware:
            quality = (positives.sigmoid() ** 0.25 * iou**0.75).detach().clamp(min=0.01)
            positive_loss = F.binary_cross_entropy_with_logits(positives, quality, reduction="none")
        else:
            positive_loss = self._as_positive(positives)
        return self._as_negative(logits).index_put(matched, counted * positive_loss).sum(dim=(1, 2, 3))


class SoftmaxSetLoss(MatchingLoss):
    """DETR's: a cross-entropy whose last class is no-object, as a weighted mean over all predictions."""

    def __init__(self, *, class_weight: float, l1_weight: float, giou_weight: float, no_object_weight: float) -> None:
        super().__init__(class_weight=class_weight, l1_weight=l1_weight, giou_weight=giou_weight)
        self.no_object_weight = no_object_weight

    def class_cost(self, logits: Tensor) -> Tensor:
        return -logits.softmax(-1)

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        surprise = -logits.log_softmax(-1)
        as_background = self.no_object_weight * surprise[..., -1]
        return as_background.index_put(matched[:3], counted * surprise[matched]).sum(dim=(1, 2))

    def class_count(self, logits: Tensor, targets: Targets, box_count: float | Tensor) -> float | Tensor:
        predictions = (targets.step_images or logits.shape[1]) * logits.shape[2]
        return box_count + self.no_object_weight * (predictions - box_count)
