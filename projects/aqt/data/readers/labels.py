"""What a reader makes of label files, before any image is looked at."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Box(NamedTuple):
    class_name: str
    corners: list[float]  # x1, y1, x2, y2 as labelled: perhaps swapped, empty or outside the image
    crowd: bool = False
    area: float | None = None  # of the object's mask, where there is one


@dataclass
class ImageLabels:
    origin: str  # the file and entry, for messages
    file_name: str  # as the labels spell it
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, ...] = (0, 0)  # the stated width and height; 0 is unknown
    image_id: int | str | None = None


@dataclass
class Labels:
    class_names: list[str]
    images: list[ImageLabels]
    image_folders: list[Path]  # where the images may be, likeliest first; none if names are exact paths
    protocol: str
    relative: bool = False  # corners are fractions of the image's size


def numbers(values: Iterable[Any], what: str) -> list[float]:
    """Finite floats from numbers or their spellings."""
    try:
        floats = [float(value) for value in values]
        if all(map(math.isfinite, floats)):
            return floats
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} must be finite numbers, not {values!r:.80}")


def checked_name(value: object) -> str:
    """A class's name, which will be printed and saved."""
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"a class name is empty or not text: {value!r:.80}")
    return str(value).encode().decode()  # an escape can spell half of a surrogate pair


def flag(value: object, what: str) -> bool:
    """A yes-or-no field; absent means no."""
    spelling = str(value).strip().lower()
    if spelling in ("1", "1.0", "true"):
        return True
    if spelling in ("0", "0.0", "false", "", "none", "unspecified"):
        return False
    raise ValueError(f"{what} must be 0 or 1, not {value!r:.80}")
