"""From the labels in a batch of Detectron2's dicts to the targets of a detector's loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from detectron2.structures import Instances
from detectron2.utils import comm
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from aqt.data.streams import SOURCE, Sample
from aqt.detectors import Detector, Targets
from aqt.layers.boxes import to_centre_and_size
from aqt.runtime.errors import InputError

PSEUDO_LABELS = "pseudo_labels"


def label_kind(sample: Sample) -> str:
    """Whose labels a training image has: its stream's name, `PSEUDO_LABELS`, or "" for none.

    A target image's `instances` count only if a labelled stream has drawn it, so no stray label can leak into training.
    """
    if PSEUDO_LABELS in sample:
        return PSEUDO_LABELS
    return sample.get("labelled_stream", "" if sample.get("is_target") else SOURCE)


def labels_of(sample: Sample) -> Instances:
    """The labels of an image whose `label_kind` is not ""."""
    return sample[PSEUDO_LABELS] if PSEUDO_LABELS in sample else sample["instances"]


class StepTotals(NamedTuple):
    """What a step's losses are divided by. With these, the losses of a step's passes add up to the step's."""

    boxes: float | Tensor  # labelled boxes, as the mean over processes
    images: int  # all in this process
    labelled_images: int = 0

    @classmethod
    def from_batch(cls, batch: Sequence[Sample], device: torch.device) -> "StepTotals":
        """Count a whole step's images and boxes. Every process must call this.

        Pseudo-labels count only in a step without true labels. So one weighs the same however few the labeller finds.
        """
        labelled = [sample for sample in batch if label_kind(sample) not in ("", PSEUDO_LABELS)]
        labelled = labelled or [sample for sample in batch if label_kind(sample)]
        boxes = sum(len(labels_of(sample)) for sample in labelled)
        if comm.get_world_size() == 1:
            return cls(max(boxes, 1), len(batch), len(labelled))
        total = torch.full((), float(boxes), device=device)
        dist.all_reduce(total)
        return cls(total.clamp(min=1) / comm.get_world_size(), len(batch), len(labelled))


def to_targets(samples: Sequence[Sample], detector: Detector, totals: StepTotals) -> Targets:
    """The labels of `samples`, padded and on the detector's device."""
    classes, boxes, doubtful, crowds = [], [], [], []
    for sample in samples:
        labels, (height, width) = labels_of(sample), sample["image"].shape[-2:]
        if labels.has("doubtful") and not detector.reads_doubtful_boxes:
            labels = labels[~labels.doubtful]
        boxes.append(_relative_boxes(labels, height, width))
        if detector.reads_crowds:
            crowds.append(_relative_boxes(sample["crowds"], height, width) if "crowds" in sample else torch.zeros(0, 4))
        classes.append(labels.gt_classes)
        if labels.has("doubtful"):
            doubtful.append(labels.doubtful)
    padded_classes = pad_sequence(classes, batch_first=True).long()
    if ((padded_classes < 0) | (padded_classes >= detector.num_classes)).any():
        raise InputError(
            f"The labels have class ids {torch.cat(classes).unique().tolist()}, "
            f"but the model's run from 0 to {detector.num_classes - 1}."
        )
    device = detector.pixel_mean.device
    return Targets(
        classes=padded_classes.to(device, non_blocking=True),
        boxes=pad_sequence(boxes, batch_first=True).to(detector.pixel_mean, non_blocking=True),
        counts=[len(image_classes) for image_classes in classes],
        doubtful=pad_sequence(doubtful, batch_first=True).to(device, non_blocking=True) if doubtful else None,
        step_images=totals.labelled_images,
        crowds=pad_sequence(crowds, batch_first=True).to(detector.pixel_mean, non_blocking=True) if crowds else None,
    )


def _relative_boxes(labels: Instances, height: int, width: int) -> Tensor:
    corners = labels.gt_boxes.tensor
    return to_centre_and_size(corners / corners.new_tensor([width, height, width, height]))
