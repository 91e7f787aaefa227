"""Compares two detectors on labelled target images."""

from collections.abc import Sequence
from statistics import fmean

from aqt.crosscheck.contenders import Contender
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.scoring import Ranking, bootstrap_interval, rank_by_class
from aqt.crosscheck.verdict import BETTER, CANNOT_TELL, WORSE, Difference, Differences

# With fewer, a resample often repeats the set, and an interval means nothing.
MIN_IMAGES = 10


def measure_differences(
    before: Contender, after: Contender, val: ImageSet, class_names: Sequence[str]
) -> Differences | None:
    """The change in AP50 with its interval, or None if `val` has no labels of a class that both can find."""
    if not val:
        return None
    old = rank_by_class(before.found.val, val.records, len(class_names))
    new = rank_by_class(after.found.val, val.records, len(class_names))
    shared = []
    for number, ranking in enumerate(old):
        if before.known_classes[number] and after.known_classes[number] and ranking.boxes.any():
            shared.append(number)
    if not shared:
        return None
    by_class = {class_names[number]: _difference([old[number]], [new[number]]) for number in shared}
    return Differences(_difference([old[number] for number in shared], [new[number] for number in shared]), by_class)


def _difference(before: Sequence[Ranking], after: Sequence[Ranking]) -> Difference:
    old, new = fmean(each.ap50() for each in before), fmean(each.ap50() for each in after)
    low, high = bootstrap_interval(before, after)
    answer = CANNOT_TELL
    if len(before[0].boxes) >= MIN_IMAGES and (low > 0 or high < 0):
        answer = BETTER if low > 0 else WORSE
    return Difference(answer, new - old, old, new, low, high)
