"""Chooses each class's confidence threshold: that of the best F1 on the held-out, restyled source images."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from aqt.crosscheck.contenders import Contender
from aqt.crosscheck.expected import MIN_BOXES
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.scoring import Ranking, rank_by_class

_STEP = 0.02
_CANDIDATES = expit(np.arange(-3, 5, _STEP))  # Even in the logit, since a softmax's scores crowd below 1.
# In the logit. On few images the F1 is jagged, and its very peak is luck.
_SMOOTHING = 0.3


def choose_thresholds(contender: Contender, source: ImageSet) -> list[float]:
    """A class with few labels gets the threshold of all classes together or, with few of those, the default."""
    class_count = len(contender.known_classes)
    if not source:
        return [contender.default_threshold] * class_count
    rankings = rank_by_class(contender.found.source, source.records, class_count)
    known = [ranking for ranking, is_known in zip(rankings, contender.known_classes, strict=True) if is_known]
    shared = _best_threshold(known) or contender.default_threshold
    return [_best_threshold([ranking]) or shared for ranking in rankings]


def _best_threshold(rankings: list[Ranking]) -> float | None:
    boxes = sum(ranking.boxes.sum() for ranking in rankings)
    kept = sum((ranking.scores[:, None] >= _CANDIDATES).sum(axis=0) for ranking in rankings)
    right = sum((ranking.scores[ranking.hits, None] >= _CANDIDATES).sum(axis=0) for ranking in rankings)
    if boxes < MIN_BOXES or not np.any(right):
        return None
    f1 = gaussian_filter1d(2 * right / (kept + boxes), _SMOOTHING / _STEP, mode="nearest")
    is_best = f1 >= f1.max() - 1e-3  # Of a plateau, the middle is safest.
    return round(float(np.median(_CANDIDATES[is_best])), 3)
