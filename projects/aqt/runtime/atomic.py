"""Writing a file so that no reader ever sees half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from aqt.runtime.errors import InputError


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a new binary file, which replaces `path` only once the block has ended and it is on the disk.

    If the block raises, `path` stays as it was. A failure to write becomes an `InputError`.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.unlink(missing_ok=True)  # It may be left over, or be a link to another file.
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8. A link of that name is replaced, and the file that it points to is not."""
    with open_atomically(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # A file's name may hold bytes that are not UTF-8.
