"""Decides, for each class and without target labels, how far to trust the partner over the trained detector."""

import numpy as np

from aqt.crosscheck.contenders import Contender
from aqt.crosscheck.expected import MIN_BOXES, expected_ap50, source_boxes
from aqt.crosscheck.images import ImageSet

# By the trained detector's expected score, as a multiple of the partner's. Two detectors of like strength gain much
# from each other at any share near a half, but a far weaker one only dilutes the other.
_STRENGTH = (0.65, 0.75, 0.95, 1.5, 2.0)
_SCORE_SHARE = (1.0, 0.6, 0.35, 0.15, 0.0)
_CORNER_SHARE = (1.0, 0.7, 0.45, 0.3, 0.0)


def choose_shares(trained: Contender, partner: Contender, source: ImageSet) -> tuple[list[float], list[float]]:
    """The partner's share in each class's scores, and in its corners.

    It has none in a class that it lacks. It has all in one whose labels are too few to show that training worked.
    """
    boxes = source_boxes(source, len(trained.known_classes))
    strength = expected_ap50(trained, source, partner) / np.maximum(expected_ap50(partner, source, None), 1)
    strength -= 1 / np.sqrt(boxes.clip(min=1))  # about a standard error, so that doubt favours the partner
    strength = np.where(boxes >= MIN_BOXES, strength, 0)
    strength = np.where(partner.known_classes, strength, np.inf)
    scores, corners = (np.interp(strength, _STRENGTH, shares).round(2) for shares in (_SCORE_SHARE, _CORNER_SHARE))
    return scores.tolist(), corners.tolist()
