"""Chooses the images that show best how two detectors differ."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_iou

from aqt.crosscheck.detecting import Found
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.verdict import Example
from aqt.detectors import Detections

EXAMPLES = 3
_SAME_OBJECT_IOU = 0.4  # Looser than evaluation's, so that a box that has only moved a little is no difference.


def choose_examples(
    images: ImageSet, before: Found, after: Found, thresholds_before: Sequence[float], thresholds_after: Sequence[float]
) -> list[Example]:
    """The images with the most boxes that only one of two detectors keeps."""
    examples = []
    for record, old, new in zip(images.records, before, after, strict=True):
        examples.append(Example(record["file_name"], _kept(old, thresholds_before), _kept(new, thresholds_after)))
    return sorted(examples, key=lambda example: -_differences(example))[:EXAMPLES]


def is_alone(boxes: list[list[float]], others: list[list[float]]) -> list[bool]:
    """For each box of an `Example`'s one side, whether the other side has none of its class in that place."""
    own, other = _table(boxes), _table(others)
    is_same = (box_iou(own[:, :4], other[:, :4]) >= _SAME_OBJECT_IOU) & (own[:, 4:] == other[:, 4])
    return (~is_same.any(dim=1)).tolist()


def _table(boxes: list[list[float]]) -> Tensor:
    return torch.tensor(boxes).view(-1, 5)


def _differences(example: Example) -> int:
    return sum(is_alone(example.before, example.after)) + sum(is_alone(example.after, example.before))


def _kept(found: Detections, thresholds: Sequence[float]) -> list[list[float]]:
    is_kept = found.scores >= torch.tensor(list(thresholds))[found.classes]
    rows = torch.cat((found.corners, found.classes[..., None]), dim=-1)[is_kept]
    return rows.double().round(decimals=4).tolist()
