"""Assigns cells to labelled boxes, and computes the dense head's loss.

Shapes: B images, P cells, N padded boxes, K classes.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqt.detectors.targets import Targets
from aqt.layers.boxes import iou_and_giou
from aqt.runtime.settings import COUNT, Settings, setting, with_settings

# A cell's fit to a box is its score and its IoU, to these powers (TOOD, Feng et al., ICCV 2021).
_SCORE_POWER, _IOU_POWER = 0.5, 4
_MAX_CELLS_FROM_CENTRE = 2.5


class DenseOutputs(NamedTuple):
    """The head's predictions, in float32 and in pixels."""

    logits: Tensor  # [B, P, K]
    boxes: Tensor  # [B, P, 4], as (cx, cy, w, h)
    centres: Tensor  # [B, P, 2]: of each cell, as (x, y)
    extents: Tensor  # [B, 1, 4]: each unpadded image's (width, height, width, height)

    def in_image(self) -> Tensor:
        """[B, P]: whether a cell shows any of its image, and not only padding."""
        cell_starts = self.centres - self.centres[:, :1]
        return (cell_starts < self.extents[..., :2]).all(dim=-1)

    def inside(self, regions: Tensor) -> Tensor:
        """[B, P]: whether a cell lies in any of the relative (cx, cy, w, h) `regions` [B, M, 4], however small."""
        centres, sizes = (regions * self.extents)[:, :, None].chunk(2, dim=-1)
        reach = torch.maximum(sizes / 2, self.centres[:, :1, None]) * (sizes > 0)  # Padding has no size.
        return ((self.centres[:, None] - centres).abs() < reach).all(dim=-1).any(dim=1)


class DenseLossSettings(Settings, section="MODEL.LOSS", node="model.loss"):
    """The settings of `DenseLoss`."""

    class_weight: float = setting(1.0, "the weight of the class term")
    giou_weight: float = setting(2.0, "the same for the boxes' generalised IoU")
    cells_per_box: int = setting(8, "how many cells, those that fit it best, learn a labelled box", COUNT)


class _Assignment(NamedTuple):
    box: Tensor  # [B, P]: the index of each cell's box, which means nothing for a background cell
    is_positive: Tensor  # [B, P]
    quality: Tensor  # [B, P]: the score that the cell should learn, 0 for background


@with_settings(DenseLossSettings)
class DenseLoss(nn.Module):
    """A quality focal loss (Li et al., NeurIPS 2020) and a GIoU loss, over a task-aligned assignment."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = DenseLossSettings(**settings)

    def forward(self, outputs: DenseOutputs, targets: Targets, box_count: float | Tensor) -> dict[str, Tensor]:
        """The weighted `loss_ce` and `loss_giou`, each a sum over the images divided by `box_count`."""
        # One more box of padding, so that a batch without any needs no path of its own.
        boxes = F.pad(targets.boxes * outputs.extents, (0, 0, 0, 1))  # [B, N, 4], as (cx, cy, w, h) in pixels
        classes = F.pad(targets.classes, (0, 1))
        box, is_positive, quality = self._assign(outputs, boxes, classes)
        counted = outputs.in_image()
        if targets.crowds is not None:
            counted = counted & (is_positive | ~outputs.inside(targets.crowds))
        if targets.doubtful is not None:
            counted = counted & ~(is_positive & F.pad(targets.doubtful, (0, 1)).gather(1, box))

        logits = outputs.logits
        wanted = torch.zeros_like(logits).scatter_(2, classes.gather(1, box)[..., None], quality[..., None])
        focus = (logits.sigmoid() - wanted).square()
        class_losses = (focus * F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")).sum(dim=-1)

        labelled = torch.where(is_positive[..., None], boxes.gather(1, box[..., None].expand(-1, -1, 4)), 1.0)
        # Not weighted by quality, or a small box, which no cell fits at first, would hardly be learned.
        box_losses = is_positive * (1 - iou_and_giou(outputs.boxes, labelled)[1])
        divisor = self.settings.cells_per_box * box_count
        return {
            "loss_ce": self.settings.class_weight * (counted * class_losses).sum() / divisor,
            "loss_giou": self.settings.giou_weight * (counted * box_losses).sum() / divisor,
        }

    @torch.no_grad()
    def _assign(self, outputs: DenseOutputs, boxes: Tensor, classes: Tensor) -> _Assignment:
        """Each box takes the cells near its centre that fit it best. A cell that two take keeps the higher IoU."""
        cell_side = 2 * outputs.centres[:, :1, None]  # [B, 1, 1, 2]
        # Even the smallest box reaches the four cells around its centre.
        reach = (boxes[:, :, None, 2:] / 2).clamp(cell_side, _MAX_CELLS_FROM_CENTRE * cell_side)
        is_near = ((outputs.centres[:, None] - boxes[:, :, None, :2]).abs() <= reach).all(dim=-1)  # [B, N, P]
        is_candidate = is_near & (boxes[..., 2:3] > 0)  # Padding has no width.

        iou = iou_and_giou(outputs.boxes[:, None], boxes[:, :, None])[0].nan_to_num(0)
        scores = outputs.logits.sigmoid().transpose(1, 2).gather(1, classes[..., None].expand_as(iou))
        fit = is_candidate * (scores**_SCORE_POWER * iou**_IOU_POWER + 1e-12)
        least_fit = fit.topk(min(self.settings.cells_per_box, fit.shape[-1]), dim=-1).values[..., -1:]
        is_chosen = is_candidate & (fit >= least_fit)
        best_iou, box = (is_chosen * (iou + 1e-6)).max(dim=1)

        # A box's best cell learns the best IoU that its cells have, and the others less.
        fit = fit * is_chosen
        qualities = fit / fit.amax(dim=-1, keepdim=True).clamp(min=1e-20) * (iou * is_chosen).amax(dim=-1, keepdim=True)
        is_positive = best_iou > 0
        return _Assignment(box, is_positive, is_positive * qualities.gather(1, box[:, None])[:, 0])
