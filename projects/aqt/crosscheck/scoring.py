"""Scores the detections in a set of images against its labels, and says how sure a difference in score is."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aqt.crosscheck.detecting import Found
from aqt.data.selection import Record
from aqt.evaluation.average_precision import Matches, detection_limit, match_image, precision_curve

RESAMPLES, CONFIDENCE = 500, 0.95


class Ranking(NamedTuple):
    """One class's D detections in a set of I images, best first, without those on ignored labels."""

    scores: np.ndarray  # [D]
    hits: np.ndarray  # [D], whether each found a label at IoU 0.5
    images: np.ndarray  # [D], the index of each one's image
    boxes: np.ndarray  # [I], the labels in each image

    def ap50(self, image_counts: np.ndarray | None = None) -> float:
        """The average precision in percent, with each image counted as often as `image_counts` [I] says."""
        counts = np.ones(len(self.boxes)) if image_counts is None else image_counts
        weights, boxes = counts[self.images], counts @ self.boxes
        if not boxes:
            return np.nan
        return 100 * float(precision_curve((weights * self.hits).cumsum(), weights.cumsum(), boxes).mean())

    def f1_scores(self) -> np.ndarray:
        """[D]: the F1 if each detection's score is the threshold."""
        return 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.boxes.sum())


def match_set(found: Found, records: Sequence[Record]) -> list[Matches]:
    """Match each image's detections with its `annotations`, as evaluation does."""
    limit = detection_limit(record["annotations"] for record in records)
    matches = []
    for (corners, scores, classes), record in zip(found, records, strict=True):
        boxes = corners[0].numpy() * np.tile((record["width"], record["height"]), 2)
        matches.append(match_image(boxes, scores[0].numpy(), classes[0].numpy(), record["annotations"], limit))
    return matches


def rank_by_class(found: Found, records: Sequence[Record], class_count: int) -> list[Ranking]:
    """A `Ranking` for each class. There must be at least one image."""
    matches = match_set(found, records)
    scores, classes, hits, misses = map(np.concatenate, zip(*matches, strict=True))
    images = np.repeat(np.arange(len(matches)), [len(each.scores) for each in matches])
    counted = (hits[:, 0] | misses[:, 0]) & (scores > 0)
    labels = [Counter(box["category_id"] for box in each["annotations"] if not box["iscrowd"]) for each in records]
    rankings = []
    for number in range(class_count):
        own = np.flatnonzero(counted & (classes == number))
        own = own[np.argsort(-scores[own], kind="stable")]
        rankings.append(Ranking(scores[own], hits[own, 0], images[own], np.array([each[number] for each in labels])))
    return rankings


def bootstrap_interval(before: Sequence[Ranking], after: Sequence[Ranking]) -> tuple[float, float]:
    """The interval for the change in the mean AP50 of these classes, from drawing the images anew for both alike."""
    images = len(before[0].boxes)
    changes = []
    for counts in np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES):
        by_class = np.array([new.ap50(counts) - old.ap50(counts) for old, new in zip(before, after, strict=True)])
        if not np.isnan(by_class).all():
            changes.append(np.nanmean(by_class))
    low, high = np.quantile(changes, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
