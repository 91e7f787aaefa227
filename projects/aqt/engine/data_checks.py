"""Refuses labelled data on which training, or its score, would mean nothing."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from aqt.data.images.reading import read_image
from aqt.data.loaders import Record
from aqt.runtime.errors import InputError

_SAMPLE_BYTES = 16_384

Fingerprint = Callable[[Record], Hashable]


def check_has_boxes(training: Iterable[Record], name: str) -> None:
    """Refuse training images that have no box among them. Crowd regions are not learned, so they do not count."""
    for record in training:
        if any(not box.get("iscrowd") for box in record.get("annotations", [])):
            return
    raise InputError(f"{name} has no boxes to learn from.")


def check_held_out(validation: list[Record], training: Iterable[Record], advice: str) -> None:
    """Refuse validation images that are also training images, under any name. `advice` ends the message.

    Two images are the same if their files are equal byte for byte, or if they have the same boxes and the same
    pixels, as after a change of format. A foggy copy of an image has its boxes but not its pixels, so it passes.
    """
    if not validation:
        return
    training = list(training)
    twins = _find_twins(validation, training, [_file_size, _middle_bytes, _all_bytes])
    others = [record for record in validation if record["file_name"] not in twins]
    twins |= _find_twins(others, training, [_size_and_boxes, _pixels])
    if twins:
        validation_file, training_file = next(iter(twins.items()))
        raise InputError(
            f"{len(twins)} of the {len(validation)} validation images are also labelled training images, so the "
            f"score would be too high. For example, {validation_file} is the training image {training_file}. {advice}"
        )


def _find_twins(validation: list[Record], training: list[Record], fingerprints: list[Fingerprint]) -> dict[str, str]:
    """Map each validation file to a training file that agrees with it in all `fingerprints`.

    The cheapest comes first, and each is taken only of the images that all earlier ones could not tell apart.
    """
    groups = [(validation, training)]
    for fingerprint in fingerprints:
        finer_groups = []
        for validation_group, training_group in groups:
            validation_parts = _split(validation_group, fingerprint)
            training_parts = _split(training_group, fingerprint)
            for value, part in validation_parts.items():
                if value in training_parts:
                    finer_groups.append((part, training_parts[value]))
        groups = finer_groups
    twins = {}
    for validation_group, training_group in groups:
        for record in validation_group:
            twins[record["file_name"]] = training_group[0]["file_name"]
    return twins


def _split(records: list[Record], fingerprint: Fingerprint) -> dict[Hashable, list[Record]]:
    """Group records by their fingerprint, and leave out those that have none."""
    parts = defaultdict(list)
    for record in records:
        with suppress(OSError, InputError):  # Whatever reads the image for training or scoring will name it.
            parts[fingerprint(record)].append(record)
    parts.pop(None, None)
    return parts


def _file_size(record: Record) -> int:
    return Path(record["file_name"]).stat().st_size


def _middle_bytes(record: Record) -> bytes:
    """Hash the middle of a file. That tells most uncompressed images apart, whose files all have one size."""
    with Path(record["file_name"]).open("rb") as file:
        file.seek(os.fstat(file.fileno()).st_size // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _all_bytes(record: Record) -> bytes:
    with Path(record["file_name"]).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _size_and_boxes(record: Record) -> int | None:
    # Whole pixels, since label formats round differently.
    boxes = sorted(tuple(map(round, box["bbox"])) for box in record.get("annotations", []))
    if not boxes:
        return None
    return hash((record.get("height"), record.get("width"), *boxes))


def _pixels(record: Record) -> bytes:
    return hashlib.sha256(read_image(record["file_name"]).tobytes()).digest()
