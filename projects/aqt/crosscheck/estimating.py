"""Compares two detectors on the target without its labels. docs/verdict.md explains it.

Shapes: W witnesses, K classes.
"""

from collections.abc import Sequence

import numpy as np

from aqt.crosscheck.contenders import Contender
from aqt.crosscheck.expected import MIN_BOXES, expected_ap50, source_boxes
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.scoring import rank_by_class
from aqt.crosscheck.thresholds import choose_thresholds
from aqt.crosscheck.verdict import BETTER, CANNOT_TELL, WORSE, Difference, Differences
from aqt.data.selection import Record

# An answer needs a change of so many points, and more for chance: this over the root of the number of labels.
_MARGIN, _CHANCE = 3.0, 30.0


def estimate_differences(
    before: Contender, after: Contender, source: ImageSet, class_names: Sequence[str], pretrained: Contender | None
) -> Differences:
    """The change in AP50 that the witnesses expect. `pretrained` is a detector that has not learned the source."""
    changes = [expected_ap50(after, source, pretrained) - expected_ap50(before, source, pretrained)]
    # A referee flatters its own family by tens of points.
    if pretrained and pretrained.found.target and not pretrained.families & (before.families | after.families):
        labels = _referee_labels(pretrained, source)
        refereed = _ap50(after, labels) - _ap50(before, labels)
        changes.append(np.where(np.isnan(refereed), changes[0], refereed))
    witnesses, boxes = np.stack(changes), source_boxes(source, len(class_names))

    by_class, judged = {}, []
    for number, name in enumerate(class_names):
        if before.known_classes[number] and after.known_classes[number]:
            by_class[name] = Difference(CANNOT_TELL)
            if boxes[number] >= MIN_BOXES:
                by_class[name] = _difference(witnesses[:, [number]], boxes[[number]])
                judged.append(number)
    mean = _difference(witnesses[:, judged], boxes[judged]) if judged else Difference(CANNOT_TELL)
    return Differences(mean, by_class)


def _difference(witnesses: np.ndarray, boxes: np.ndarray) -> Difference:
    """For the mean of some classes, from each witness's changes [W, K] and the classes' labels [K]."""
    changes = witnesses.mean(axis=1)
    chance = _CHANCE * np.sqrt((1 / boxes).sum()) / len(boxes)
    change, margin = float(changes.mean()), (_MARGIN + chance) / np.sqrt(len(changes))
    answer = CANNOT_TELL
    if abs(change) >= margin and (np.sign(changes) == np.sign(change)).all():
        answer = BETTER if change > 0 else WORSE
    return Difference(answer, change)


def _referee_labels(referee: Contender, source: ImageSet) -> list[Record]:
    """Its confident detections as the target's labels. Those down to half the threshold are neither right nor wrong."""
    thresholds, records = choose_thresholds(referee, source), []
    for corners, scores, classes in referee.found.target:
        annotations = []
        for box, score, number in zip(corners[0].tolist(), scores[0].tolist(), classes[0].tolist(), strict=True):
            if score >= thresholds[number] / 2:
                is_doubtful = score < thresholds[number]
                annotations.append(
                    {"bbox": box, "category_id": number, "iscrowd": is_doubtful, "difficult": is_doubtful}
                )
        records.append({"width": 1, "height": 1, "annotations": annotations})
    return records


def _ap50(contender: Contender, labels: list[Record]) -> np.ndarray:
    """[K]. NaN for a class with too few labels."""
    rankings = rank_by_class(contender.found.target, labels, len(contender.known_classes))
    return np.array([each.ap50() if each.boxes.sum() >= MIN_BOXES else np.nan for each in rankings])
