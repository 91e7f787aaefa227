"""Checks and chooses output paths, so that aqt overwrites nothing of the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aqt.runtime.errors import InputError


def check_absent(path: Path) -> None:
    """Refuse a path at which there is a file, a folder or a link."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Choose another --output.")


def check_empty(folder: Path) -> None:
    """Refuse to write among files that are there already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another --output.")


def check_not_a_link(path: Path) -> None:
    """Refuse to write into a file or folder that is a symbolic link, since what it points to is not the run's."""
    if path.is_symlink():
        raise InputError(f"{path} is a symbolic link, and aqt does not write through links. Remove it.")


def unused_path(path: Path) -> Path:
    """Return `path` if it is free, and otherwise the first free one of name2.ext, name3.ext and so on."""
    if os.path.lexists(path):
        return numbered_path(path, first=2)
    return path


def numbered_path(path: Path, first: int = 1) -> Path:
    """Add a number to the stem of `path`: the lowest from `first` on for which no such path exists."""
    number = first
    while os.path.lexists(path.with_stem(f"{path.stem}{number}")):
        number += 1
    return path.with_stem(f"{path.stem}{number}")


@contextmanager
def writing_into(folder: Path) -> Iterator[None]:
    """Create `folder`, and turn an OSError from that or from the block into an `InputError` that names it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
