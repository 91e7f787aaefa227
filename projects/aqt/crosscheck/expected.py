"""The score to expect of a detector on the target, from its score on the restyled source images."""

import numpy as np

from aqt.crosscheck.contenders import Contender
from aqt.crosscheck.detecting import Found
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.scoring import rank_by_class

MIN_BOXES = 10  # of a class in the held-out source images, for a score to mean anything
_PRIOR_CONFIDENCE = 2.0  # It keeps a class with few detections from swinging.


def source_boxes(source: ImageSet, class_count: int) -> np.ndarray:
    """[K]: each class's labels in the set."""
    classes = [box["category_id"] for each in source.records for box in each["annotations"] if not box["iscrowd"]]
    return np.bincount(np.array(classes, dtype=int), minlength=class_count)


def expected_ap50(contender: Contender, source: ImageSet, pretrained: Contender | None) -> np.ndarray:
    """[K]: each class's AP50 on the source, less what the detector seems to lose on the target. NaN without labels.

    A detector that has learned a narrow source, such as a simulator, scores well there and then falls silent on the
    target. A `pretrained` one has no tie to the source, so it shows how the two sets differ. Only a loss against it
    counts: a poor detector is often the surer one.
    """
    class_count = len(contender.known_classes)
    if not source:
        return np.full(class_count, np.nan)
    scores = np.array([each.ap50() for each in rank_by_class(contender.found.source, source.records, class_count)])
    if pretrained is None or not contender.found.target:
        return scores
    kept = _confidence_on_target(contender) / _confidence_on_target(pretrained)
    # Squared, since the loss shows only in part: such a detector also stays sure of boxes that fit badly.
    return scores * np.where(pretrained.known_classes, kept.clip(max=1) ** 2, 1)


def _confidence_on_target(contender: Contender) -> np.ndarray:
    """[K]: as a multiple of that on the source."""
    class_count, (source, target, _) = len(contender.known_classes), contender.found
    prior = _PRIOR_CONFIDENCE / min(len(source), len(target))
    return (_confidence(target, class_count) + prior) / (_confidence(source, class_count) + prior)


def _confidence(found: Found, class_count: int) -> np.ndarray:
    """[K]: a soft count of the confident detections in an image. Cubed, the many low scores add little."""
    total = np.zeros(class_count)
    for _, scores, classes in found:
        total += np.bincount(classes[0].numpy(), scores[0].numpy() ** 3, class_count)
    return total / len(found)
