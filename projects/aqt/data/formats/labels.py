"""The request that every format's reader takes, the labels that it returns, and parsers for common fields."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from aqt.data.formats.summary import Summary

NOT_BOXES = "shapes that have no box, such as points and lines, are skipped"


class Box(NamedTuple):
    """One labelled object. A crowd region or a difficult object is neither trained on nor counted in a score."""

    class_name: str
    corners: list[float]  # x1, y1, x2, y2 as labelled: perhaps swapped, empty or outside the image
    crowd: bool = False
    area: float | None = None  # of the object's mask, where there is one
    difficult: bool = False  # Pascal VOC's flag


@dataclass
class ImageLabels:
    """The boxes of one image, and what the labels say about that image."""

    origin: str  # the file and entry, for messages
    file_name: str  # as the labels spell it
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, ...] = (0, 0)  # the stated width and height; 0 is unknown
    image_id: int | str | None = None
    has_label_file: bool = True


@dataclass
class Labels:
    """The labels of one split as its files state them, whatever their format.

    No image has been opened yet: `check_labels` finds the images, repairs the boxes and builds the records.
    """

    class_names: list[str]
    images: list[ImageLabels]
    image_folders: list[Path]  # where the images may be, likeliest first; none if names are exact paths
    protocol: str
    relative: bool = False  # corners are fractions of the image's size
    summary: Summary = field(default_factory=Summary)
    folders_are_guessed: bool = False  # the layout suggested `image_folders`; the user did not give them
    exact_folders: list[Path] = field(default_factory=list)  # where a name may start, but nothing is searched
    covers_folder: bool = False  # an image of the folder that is not in `images` is worth counting
    merge_duplicates: bool = False  # a benchmark keeps them, so that its scores stay comparable
    split_by_images: str | None = None  # the split to keep if the labels are undivided and the images are divided
    joins_image_folders: bool = False  # folders of images are one split unless they are named for splits


@dataclass
class Request:
    """What the user asked for besides the path of the labels, and the summary of reading them."""

    images: Path | None = None  # the folder of the images, if it was given
    split: str = ""
    summary: Summary = field(default_factory=Summary)

    def labels(self, class_names: list[str], images: list[ImageLabels], folders: list[Path], protocol: str) -> Labels:
        """Build a reader's result. Its images are in the user's folder, or else in one of the guessed `folders`."""
        return Labels(
            class_names,
            images,
            [self.images] if self.images else folders,
            protocol,
            summary=self.summary,
            folders_are_guessed=self.images is None,
            covers_folder=True,
            merge_duplicates=True,
        )


def classes_in(images: Iterable[ImageLabels]) -> list[str]:
    """The classes of all boxes in alphabetical order, for a format that does not list its classes."""
    names = {box.class_name for image in images for box in image.boxes}
    return sorted(names, key=lambda name: (name.casefold(), name))


def numbers(values: Iterable[Any], what: str) -> list[float]:
    """Convert numbers or strings to finite floats. Anything else raises a ValueError that calls them `what`."""
    try:
        floats = [float(value) for value in values]
        if all(map(math.isfinite, floats)):
            return floats
    except (TypeError, ValueError, OverflowError):
        pass
    problem = f"{what} must be finite numbers, not {values!r:.80}"
    if re.search(r"\d,\d", repr(values)):
        problem += "; write decimals with a point, not a comma"
    raise ValueError(problem)


def is_number(text: str) -> bool:
    """Whether a field of a text file spells a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def row_fields(line: str) -> list[str]:
    """Split a line of text into fields at its semicolons, commas or spaces."""
    for separator in ";,":
        fields = [each.strip() for each in line.rstrip(separator).split(separator)]
        # In "0 0,5 0,5" the commas are decimal marks.
        if len(fields) > 1 and all(len(each.split()) == 1 for each in fields):
            return fields
    return line.split()


def checked_name(value: object) -> str:
    """Convert a class name to text, or raise a ValueError if it is empty or cannot be printed and saved."""
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"a class name is empty or not text: {value!r:.80}")
    if re.search(r"[\x00-\x08\x0e-\x1b\x7f]", str(value)):
        raise ValueError(f"a class name holds a control character: {value!r:.80}")
    return str(value).encode().decode()  # an escape can spell half of a surrogate pair


def flag(value: object, what: str) -> bool:
    """Parse a yes-or-no field, which an error calls `what`. An absent one means no."""
    spelling = str(value).strip().lower()
    if spelling in ("1", "1.0", "true"):
        return True
    if spelling in ("0", "0.0", "false", "", "none", "unspecified"):
        return False
    raise ValueError(f"{what} must be 0 or 1, not {value!r:.80}")
