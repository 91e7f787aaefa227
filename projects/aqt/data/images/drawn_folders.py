"""Telling the pictures that aqt drew from a user's images, so that they never become input."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from aqt.runtime.atomic import write_atomically

# Not a hidden file: whoever empties the folder to use it for something else must remove this too.
MARKER = "drawn_by_aqt.txt"
PREDICTIONS = "predictions.json"

_MARKER_TEXT = "aqt drew the pictures here. While this file exists, it skips this folder inside a folder of images.\n"
# How `aqt predict` begins its file: an empty list, or one box a line with these keys in this order.
_PREDICTIONS_START = re.compile(rb'\[\n(\]\n$|\{"file_name": ".*", "category": ".*", "score": \S+, "bbox": \[)')


@contextmanager
def drawing_into(folder: Path) -> Iterator[None]:
    """Mark a new or empty folder as one that aqt draws in. If nothing is drawn, the mark is removed at the end."""
    write_atomically(folder / MARKER, _MARKER_TEXT)  # first, since the process may be killed
    try:
        yield
    finally:
        if all(path.name in (MARKER, PREDICTIONS) for path in folder.iterdir()):
            (folder / MARKER).unlink(missing_ok=True)


def without_drawn_copies(files: list[Path], root: Path, image_suffixes: Collection[str]) -> list[Path]:
    """All the `files` below `root`, less what `aqt predict` wrote into a subfolder that has no mark.

    Releases up to 0.3.1 left none. Such a folder is known by aqt's own predictions.json, and by each of its images
    having the name of an image outside it. A predictions.json that was only moved beside its images hides nothing.
    """
    outputs: dict[Path, list[Path]] = {}
    for file in files:
        if file.name == PREDICTIONS and file.parent != root and _is_from_predict(file):
            outputs[file.parent] = []
    if not outputs:
        return files

    original_names = set()
    for file in files:
        if file.suffix.lower() in image_suffixes:
            output = next((folder for folder in file.parents if folder in outputs), None)
            if output is None:
                original_names.add(file.name)
            else:
                outputs[output].append(file)

    written: set[Path] = set()
    for output, images in outputs.items():
        if all(image.name in original_names for image in images):
            written.update(images, [output / PREDICTIONS])
    return [file for file in files if file not in written]


def _is_from_predict(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_PREDICTIONS_START.match(stream.read(4096)))
