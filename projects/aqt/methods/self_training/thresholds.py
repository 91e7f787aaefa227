"""Each class's confidence thresholds for pseudo-labels, from what the labeller finds in labelled source images.

Shapes: K classes, S score bins (highest first), N detections, G labelled boxes.
"""

from collections.abc import Sequence

import torch
from detectron2.structures import Instances, pairwise_iou
from torch import Tensor, nn

BINS = 200
# What the signals count. It is fixed, so that they move with the detector and not with the thresholds.
SURE_SCORE = 0.5
# From here on a detection is doubtful, while the source has shown too little of its class to tell.
UNKNOWN_DOUBT_SCORE = 0.3
# Older images count for less. Half the weight is on about this many.
SOURCE_MEMORY, TARGET_MEMORY = 200, 100


class Thresholds(nn.Module):
    """A detection is a label if those that score as much or more are, on the source, right often enough.

    Self-training raises the target's scores, and with a fixed threshold the labels multiply until they are
    noise. So a class may also have only so many labels an image, in proportion to its boxes in the source.
    That is a cap, not a quota: a target that holds fewer objects gets fewer labels.
    """

    source: Tensor  # [2, K, S]: all detections, and the right ones
    source_boxes: Tensor  # [K]
    source_images: Tensor
    target: Tensor  # [K, S]
    target_images: Tensor

    def __init__(self, num_classes: int, *, precision: float, doubt_precision: float, max_labels: float) -> None:
        super().__init__()
        self.precision, self.doubt_precision, self.max_labels = precision, doubt_precision, max_labels
        self.register_buffer("source", torch.zeros(2, num_classes, BINS))
        self.register_buffer("source_boxes", torch.zeros(num_classes))
        self.register_buffer("source_images", torch.zeros(()))
        self.register_buffer("target", torch.zeros(num_classes, BINS))
        self.register_buffer("target_images", torch.zeros(()))

    def count_source(self, found: Sequence[Instances], labelled: Sequence[Instances]) -> list[Tensor]:
        """Count detections against their images' labels, for `add_source`. Several processes' counts may be summed."""
        right = torch.cat([is_right(*pair) for pair in zip(found, labelled, strict=True)])
        classes = torch.cat([labels.gt_classes for labels in labelled])
        boxes = torch.zeros_like(self.source_boxes).index_add_(0, classes, self.source_boxes.new_ones(len(classes)))
        histograms = torch.stack([self._histogram(found, weights) for weights in (torch.ones_like(right), right)])
        return [histograms, boxes, torch.full_like(self.source_images, len(found))]

    def count_target(self, found: Sequence[Instances]) -> list[Tensor]:
        """Count detections in unlabelled images, for `add_target`."""
        weights = self.target.new_ones(sum(map(len, found)))
        return [self._histogram(found, weights), torch.full_like(self.target_images, len(found))]

    def add_source(self, counts: Sequence[Tensor]) -> None:
        """Add what `count_source` gave to the totals, in which older images fade."""
        _add_fading([self.source, self.source_boxes, self.source_images], counts, SOURCE_MEMORY)

    def add_target(self, counts: Sequence[Tensor]) -> None:
        """Add what `count_target` gave to the totals, in which older images fade."""
        _add_fading([self.target, self.target_images], counts, TARGET_MEMORY)

    def _histogram(self, found: Sequence[Instances], weights: Tensor) -> Tensor:
        classes, scores = (torch.cat([each.get(name) for each in found]) for name in ("pred_classes", "scores"))
        return torch.zeros_like(self.target).index_put_((classes, _bins(scores)), weights, accumulate=True)

    def _precise_bins(self, precision: float) -> Tensor:
        """[K]: how many of the highest bins reach this precision together."""
        detections, right = self.source.cumsum(-1)
        # One wrong detection is assumed, so that a class needs some evidence.
        reached = (right >= precision * (detections + 1)) & (self.source[1] > 0)
        return (reached * torch.arange(1, BINS + 1, device=right.device)).amax(-1)

    def source_rate(self) -> Tensor:
        """[K]: labelled boxes an image."""
        return self.source_boxes / self.source_images.clamp(min=1)

    def sure_rates(self) -> tuple[Tensor, Tensor]:
        """[K] each: detections that reach `SURE_SCORE`, in a source image and in a target image."""
        bins = round((1 - SURE_SCORE) * BINS)
        source, target = self.source[0, :, :bins].sum(-1), self.target[:, :bins].sum(-1)
        return source / self.source_images.clamp(min=1), target / self.target_images.clamp(min=1)

    def limits(self) -> tuple[Tensor, Tensor]:
        """[K] each: the scores above which a detection is a label, and above which it is at least doubtful."""
        rates = self.target.cumsum(-1) / self.target_images.clamp(min=1)  # [K, S]
        allowed = (rates <= self.max_labels * self.source_rate()[:, None]).sum(-1)
        labels = self._precise_bins(self.precision).minimum(allowed)
        doubtful = labels
        if self.doubt_precision:
            doubtful = self._precise_bins(self.doubt_precision)
            doubtful = doubtful.where(doubtful > 0, round((1 - UNKNOWN_DOUBT_SCORE) * BINS))
        return 1 - labels / BINS, 1 - doubtful.maximum(labels) / BINS


def is_right(found: Instances, labelled: Instances) -> Tensor:
    """[N]: 1 for each labelled box's best-scoring detection with its class and an IoU of 0.5, else 0."""
    fits = pairwise_iou(found.pred_boxes, labelled.gt_boxes) >= 0.5  # [N, G]
    fits &= found.pred_classes[:, None] == labelled.gt_classes
    return (fits & (fits.cumsum(0) == 1)).any(1).float()


def _bins(scores: Tensor) -> Tensor:
    return ((1 - scores.nan_to_num(0)) * BINS).long().clamp(0, BINS - 1)


def _add_fading(totals: Sequence[Tensor], counts: Sequence[Tensor], memory: int) -> None:
    """The last of each list counts images."""
    kept = 0.5 ** (counts[-1] / memory)
    for total, count in zip(totals, counts, strict=True):
        total.mul_(kept).add_(count)
