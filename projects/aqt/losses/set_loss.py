"""Deformable DETR's loss: focal, L1 and GIoU over a Hungarian matching, for all layers at once.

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


class SetLoss(nn.Module):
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
            class_weight, l1_weight, giou_weight: of the loss and the matching cost alike.
            iou_aware: a matched prediction learns a score that grows with its box's IoU, not 1
                (Align-DETR, Cai et al. 2023). Short runs gain from it. AQT's recipes do not use it.
        """
        super().__init__()
        self.class_weight, self.l1_weight, self.giou_weight = class_weight, l1_weight, giou_weight
        self.focal_alpha, self.focal_gamma = focal_alpha, focal_gamma
        self.iou_aware = iou_aware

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
        sums = torch.cat([self._sums(*stage, found) for stage, found in zip(stages, matches, strict=True)])
        names = [f"loss_{term}{suffix}" for suffix in suffixes for term in ("ce", "bbox", "giou")]
        return dict(zip(names, (sums / box_count).flatten(), strict=True))

    def _as_positive(self, logits: Tensor) -> Tensor:
        return self.focal_alpha * (-logits).sigmoid() ** self.focal_gamma * F.softplus(-logits)

    def _as_negative(self, logits: Tensor) -> Tensor:
        return (1 - self.focal_alpha) * logits.sigmoid() ** self.focal_gamma * F.softplus(logits)

    @torch.no_grad()
    def _cost(self, predictions: Predictions, targets: Targets) -> Tensor:
        """[D, B, N, Q]"""
        by_class = (self._as_positive(predictions.logits) - self._as_negative(predictions.logits)).transpose(2, 3)
        images = torch.arange(len(targets.classes), device=by_class.device)
        predicted, labelled = predictions.boxes[:, :, None], targets.boxes[:, :, None]
        return (
            self.class_weight * by_class[:, images[:, None], targets.classes]
            + self.l1_weight * (predicted - labelled).abs().sum(dim=-1)
            - self.giou_weight * iou_and_giou(predicted, labelled)[1]
        )

    def _sums(self, predictions: Predictions, targets: Targets, matches: Matches) -> Tensor:
        """[D, 3]: each layer's weighted class, L1 and GIoU sums."""
        layer, image, prediction, target = matches
        predicted, labelled = predictions.boxes[layer, image, prediction], targets.boxes[image, target]
        iou, giou = iou_and_giou(predicted, labelled)  # [D, M]

        positives = (layer, image, prediction, targets.classes[image, target])
        logits = predictions.logits[positives]
        if self.iou_aware:
            quality = (logits.sigmoid() ** 0.25 * iou**0.75).detach().clamp(min=0.01)
            positive_loss = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        else:
            positive_loss = self._as_positive(logits)
        class_loss = self._as_negative(predictions.logits).index_put(positives, positive_loss)

        terms = (
            self.class_weight * class_loss.sum(dim=(1, 2, 3)),
            self.l1_weight * (predicted - labelled).abs().sum(dim=(1, 2)),
            self.giou_weight * (1 - giou).sum(dim=1),
        )
        return torch.stack(terms, dim=1)
