"""COCO's average precision for boxes, over all object sizes.

Each image is matched as it arrives, so that processes share the work and exchange only the outcomes.
D: detections, G: labelled boxes, T: IoU thresholds, R: recall levels.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_DETECTIONS = 100  # for each class in each image
RECALL_LEVELS = np.linspace(0, 1, 101)


class Matches(NamedTuple):
    """An image's detections, each marked as a true positive (hit) or a false one (miss) at each IoU threshold.

    A detection that is neither fell on an ignored label.
    """

    scores: np.ndarray  # [D]
    classes: np.ndarray  # [D]
    hits: np.ndarray  # [D, T]
    misses: np.ndarray  # [D, T]


def detection_limit(images: Iterable[list[dict]]) -> float:
    """How many detections of a class count in an image: COCO's 100, or all if some image has more such labels."""
    for labels in images:
        counts = Counter(label["category_id"] for label in labels if not label["iscrowd"])
        if max(counts.values(), default=0) > MAX_DETECTIONS:
            return math.inf
    return MAX_DETECTIONS


def match_image(
    boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, labels: list[dict], limit: float = math.inf
) -> Matches:
    """Let each detection, best first, take the free label of its class that it overlaps most.

    `boxes` [D, 4] and the annotations in `labels` are XYXY in pixels. Of each class, `limit` detections count.

    Two kinds of label are ignored. A crowd region excuses a detection that takes no label and lies mostly inside it,
    as in COCO. A difficult object excuses a detection that overlaps it by the threshold's IoU and more than any
    other label, as in Pascal VOC; such a detection takes no label.
    """
    order = np.lexsort((-scores, classes))
    rank_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    order = order[rank_in_class < limit]
    boxes, scores, classes = boxes[order].astype(np.float64), scores[order], classes[order]

    ignored = np.array([label["iscrowd"] for label in labels], dtype=bool)
    difficult = ignored & np.array([label.get("difficult", 0) for label in labels], dtype=bool)
    crowd = ignored & ~difficult
    label_boxes = np.array([label["bbox"] for label in labels]).reshape(-1, 4)  # [G, 4]
    label_classes = np.array([label["category_id"] for label in labels])  # [G]
    overlaps = _overlaps(boxes, label_boxes, crowd)  # [D, G]
    overlaps[classes[:, None] != label_classes] = 0
    on_crowd = overlaps[:, crowd].max(axis=1, initial=0)[:, None] >= IOU_THRESHOLDS
    best_difficult = overlaps[:, difficult].max(axis=1, initial=0)
    prefers_difficult = best_difficult > overlaps[:, ~ignored].max(axis=1, initial=0)
    on_difficult = prefers_difficult[:, None] & (best_difficult[:, None] >= IOU_THRESHOLDS)
    overlaps[prefers_difficult] = 0
    overlaps = overlaps[:, ~ignored][:, ::-1]  # reversed: COCO gives a tie to the last label

    hits = np.zeros_like(on_crowd)
    free = np.ones((len(IOU_THRESHOLDS), overlaps.shape[1]), dtype=bool)  # [T, G]
    for detection in np.flatnonzero((overlaps >= IOU_THRESHOLDS[0]).any(axis=1)):
        available = overlaps[detection] * free
        hit = hits[detection] = available.max(axis=1) >= IOU_THRESHOLDS
        free[hit, available.argmax(axis=1)[hit]] = False
    return Matches(scores, classes, hits, ~hits & ~on_crowd & ~on_difficult)


def precision_curves(images: list[Matches], box_counts: dict[int, int]) -> np.ndarray:
    """Compute the best precision at each recall level or above, [classes, T, R]. Its mean over R is the AP.

    `box_counts` gives the classes, and the number of labels of each.
    """
    result = np.zeros((len(box_counts), len(IOU_THRESHOLDS), len(RECALL_LEVELS)))
    if not images:
        return result
    scores, classes, hits, misses = map(np.concatenate, zip(*images, strict=True))
    for row, (index, count) in enumerate(box_counts.items()):
        own = np.flatnonzero(classes == index)
        own = own[np.argsort(-scores[own], kind="stable")]
        for column in range(len(IOU_THRESHOLDS)):
            true, false = hits[own, column].cumsum(), misses[own, column].cumsum()
            result[row, column] = precision_curve(true, true + false, count)
    return result


def precision_curve(true: np.ndarray, kept: np.ndarray, boxes: float) -> np.ndarray:
    """[R]: the best precision at each recall level or above, of a class with so many labelled `boxes`.

    `true` and `kept` [D] are running counts of the hits and of all detections, from the best score down.
    """
    precision = np.append(true / np.maximum(kept, 1), 0)  # 0 past the highest recall
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return best_from_here[np.searchsorted(true / boxes, RECALL_LEVELS)]


def _overlaps(boxes: np.ndarray, labels: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """IoU, [D, G]; with a crowd region, the share of the detection that lies inside it."""
    sides = np.minimum(boxes[:, None, 2:], labels[:, 2:]) - np.maximum(boxes[:, None, :2], labels[:, :2])
    intersection = sides.clip(min=0).prod(axis=2)
    box_areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)[:, None]
    label_areas = (labels[:, 2:] - labels[:, :2]).prod(axis=1)
    union = np.where(crowd, box_areas, box_areas + label_areas - intersection)
    return np.divide(intersection, union, out=np.zeros_like(intersection), where=intersection > 0)
