"""KITTI: one text file an image. A row is a class and 14 numbers, of which the 4th to 7th are corners in pixels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request, is_number, numbers, row_fields
from aqt.data.formats.per_image import read_per_image
from aqt.data.formats.summary import Summary
from aqt.runtime import limits
from aqt.runtime.text_files import reading, text_lines

_NUMBERS = (14, 15)  # A detector's results end with a score.


def is_kitti_row(line: str) -> bool:
    """Whether a line of text is a row of KITTI's object labels."""
    name, values = _name_and_values(line)
    return bool(name) and len(values) in _NUMBERS and all(map(is_number, values))


def read_kitti(path: Path, files: Sequence[Path], request: Request) -> Labels:
    """Read the KITTI label `files` of a folder, or those that a list names. DontCare regions are left out."""
    return read_per_image(path, files, request, partial(_read_file, summary=request.summary), "KITTI labels")


def _read_file(file: Path, image_name: str, summary: Summary) -> ImageLabels:
    image = ImageLabels(str(file), image_name)
    for origin, line in text_lines(file, limits.IMAGE_LABELS_BYTES):
        with reading(origin):
            name, values = _name_and_values(line)
            if not name or len(values) not in _NUMBERS:
                raise ValueError(f"a KITTI row is a class name and 14 numbers, not {len(values)}")
            if name.lower() == "dontcare":
                summary.count("DontCare regions are left out", origin)
            else:
                image.boxes.append(Box(name, numbers(values[3:7], "the corners")))
    return image


def _name_and_values(line: str) -> tuple[str, list[str]]:
    fields = row_fields(line)
    start = next((index for index, field in enumerate(fields) if is_number(field)), len(fields))
    return " ".join(fields[:start]), fields[start:]
