"""The operating system's errors that a user can fix: a full disk, or a path that may not be used."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from aqt.runtime.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Not allowed, or a path that can lead nowhere.
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)


@contextmanager
def file_errors_as_input_errors() -> Iterator[None]:
    """Turn such an `OSError` into an `InputError` that names the file. Any other passes through."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise InputError(f"cannot write {error.filename or 'the output'}: {error.strerror}") from error
        if error.errno in _NO_ACCESS or isinstance(error, PermissionError):
            raise InputError(f"cannot access {error.filename or 'a file'}: {error.strerror or error}") from error
        raise


def silence_file_errors_in_threads() -> None:
    """Print no traceback when a thread ends on such an error. Call it only in a process that aqt started.

    TensorBoard's thread hands its error to the main thread, which reports it.
    """

    def report(failure: threading.ExceptHookArgs) -> None:
        if getattr(failure.exc_value, "errno", None) not in (*_NO_ROOM, *_NO_ACCESS):
            threading.__excepthook__(failure)

    threading.excepthook = report
