"""Chooses images: those that training leaves out, and those that are most worth a frozen backbone's time.

Each choice follows from the images' names and labels, and not from a run's seed. So runs share cached features.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

Record = dict[str, Any]

MAX_HELD_OUT_SHARE = 0.2
# An image without objects still shows what background looks like. It counts as this share of an average image.
_VALUE_OF_BACKGROUND = 0.1


def held_out_count(images: int, wanted: int) -> int:
    """How many of so many images `hold_out` leaves out."""
    return min(wanted, int(MAX_HELD_OUT_SHARE * images))


def hold_out(records: Sequence[Record], count: int) -> tuple[list[Record], list[Record]]:
    """Split into the records to train on, in their order, and `count` others, or a fifth of all if that is fewer."""
    count = held_out_count(len(records), count)
    if not count:
        return list(records), []
    held_out = sorted(range(len(records)), key=lambda index: _draw(records[index], "held out"))[:count]
    left_out = set(held_out)
    kept = [record for index, record in enumerate(records) if index not in left_out]
    return kept, [records[index] for index in held_out]


def order_by_value(records: Sequence[Record]) -> list[int]:
    """The records' indices in a random order, in which images with many objects or rare ones tend to come early."""
    classes = [_classes_of(record) for record in records]
    totals = Counter(number for image_classes in classes for number in image_classes)
    keys = []
    for record, image_classes in zip(records, classes, strict=True):
        share_of_labels = sum(1 / totals[number] for number in image_classes) / max(len(totals), 1)
        value = _VALUE_OF_BACKGROUND + share_of_labels * len(records)
        keys.append(-math.log(_draw(record, "order")) / value)  # Weighted sampling (Efraimidis and Spirakis, 2006).
    return sorted(range(len(records)), key=keys.__getitem__)


def _classes_of(record: Record) -> list[int]:
    return [box["category_id"] for box in record.get("annotations", ()) if not box.get("iscrowd")]


def _draw(record: Record, purpose: str) -> float:
    """A number in (0, 1] that looks random. The image's own folder counts, since frames of videos share names."""
    name = PurePath(*PurePath(record["file_name"]).parts[-2:]).as_posix()
    digest = hashlib.sha256(ascii((purpose, name)).encode()).digest()
    return (int.from_bytes(digest[:6]) + 1) / 2**48
