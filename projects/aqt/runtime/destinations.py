"""Places to write to that hold nothing of the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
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
    """`path` or, if that exists, the first that does not of `path` with 2, 3 and so on before its suffix."""
    return numbered_path(path, first=2) if os.path.lexists(path) else path


def numbered_path(path: Path, first: int = 1) -> Path:
    """The first that does not exist of `path` with a number from `first` on before its suffix."""
    paths = (path.with_stem(f"{path.stem}{number}") for number in count(first))
    return next(each for each in paths if not os.path.lexists(each))


@contextmanager
def writing_into(folder: Path) -> Iterator[None]:
    """Make the folder, and name it if that or opening a file in it fails."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
