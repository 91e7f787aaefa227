"""The loss of set prediction: a class term, L1 and GIoU over a Hungarian matching, for all layers at once.

Shapes: D layers, B images, Q predictions, K classes, N padded boxes, M matches in each layer.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from aqt.detectors.set_prediction.matcher import Matches, match
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.detectors.targets import Targets
from aqt.layers.boxes import iou_and_giou
from aqt.runtime.settings import Settings, setting

Index = tuple[Tensor, Tensor, Tensor, Tensor]  # layer, image, prediction and class of each match, [D, M]


class MatchingSettings(Settings, section="MODEL.LOSS", node="model.loss"):
    """The weights of the three terms, in the loss and in the matching cost alike."""

    class_weight: float = setting(2.0, "the weight of the class term, in the loss and in the matching cost")
    l1_weight: float = setting(5.0, "the same for the boxes' L1 distance")
    giou_weight: float = setting(2.0, "the same for the boxes' generalised IoU")


class MatchingLoss(nn.Module):
    """Matches predictions one to one with labelled boxes, and sums the losses. A subclass adds the class term."""

    settings: MatchingSettings

    def class_cost(self, logits: Tensor) -> Tensor:
        """The matching cost of giving each prediction each class, [D, B, Q, K], from the logits."""
        raise NotImplementedError

    def class_losses(self, logits: Tensor, matched: Index, iou: Tensor, counted: Tensor | float) -> Tensor:
        """Each layer's class loss [D], summed over all predictions.

        `matched` indexes the logits of the matches, and `iou` [D, M] is their overlap. `counted` [D, M] is 0 for a
        match with a doubtful box, and otherwise 1.
        """
        raise NotImplementedError

    def class_count(self, logits: Tensor, targets: Targets, box_count: float | Tensor) -> float | Tensor:
        """The number that the class term is divided by. By default it is `box_count`."""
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
        names = []
        for suffix in suffixes:
            names += [f"loss_ce{suffix}", f"loss_bbox{suffix}", f"loss_giou{suffix}"]
        return dict(zip(names, torch.cat(terms).flatten(), strict=True))

    @torch.no_grad()
    def _cost(self, predictions: Predictions, targets: Targets) -> Tensor:
        """The cost of matching each labelled box with each prediction, [D, B, N, Q]."""
        by_class = self.class_cost(predictions.logits).transpose(2, 3)
        images = torch.arange(len(targets.classes), device=by_class.device)
        predicted, labelled = predictions.boxes[:, :, None], targets.boxes[:, :, None]
        return (
            self.settings.class_weight * by_class[:, images[:, None], targets.classes]
            + self.settings.l1_weight * (predicted - labelled).abs().sum(dim=-1)
            - self.settings.giou_weight * iou_and_giou(predicted, labelled)[1]
        )

    def _terms(self, predictions: Predictions, targets: Targets, matches: Matches, box_count: float | Tensor) -> Tensor:
        """Each layer's weighted class, L1 and GIoU losses, [D, 3]."""
        layer, image, prediction, target = matches
        predicted, labelled = predictions.boxes[layer, image, prediction], targets.boxes[image, target]
        iou, giou = iou_and_giou(predicted, labelled)  # [D, M]
        counted = 1.0 if targets.doubtful is None else (~targets.doubtful[image, target]).to(iou.dtype)
        matched = (layer, image, prediction, targets.classes[image, target])
        class_count = self.class_count(predictions.logits, targets, box_count)
        terms = (
            self.settings.class_weight * self.class_losses(predictions.logits, matched, iou, counted) / class_count,
            self.settings.l1_weight * (counted * (predicted - labelled).abs().sum(dim=-1)).sum(dim=1) / box_count,
            self.settings.giou_weight * (counted * (1 - giou)).sum(dim=1) / box_count,
        )
        return torch.stack(terms, dim=1)
