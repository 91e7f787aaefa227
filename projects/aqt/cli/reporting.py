"""How a command ends on a user's mistake, or when it is stopped."""

import errno
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Not allowed, or a path that can lead nowhere.
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)


def reporting_mistakes(function: Callable[[], Any]) -> None:
    """Call `function`. A mistake ends the process with status 1 and one message on standard error."""
    threading.excepthook = _report_thread
    try:
        _reporting_errors(function)
    except KeyboardInterrupt as stop:
        print(f"aqt: {str(stop) or 'Interrupted.'}", file=sys.stderr)
        sys.exit(128 + getattr(stop, "number", signal.SIGINT))


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    # TensorBoard's thread hands its error to the main one, which reports it.
    if getattr(failure.exc_value, "errno", None) not in (*_NO_ROOM, *_NO_ACCESS):
        threading.__excepthook__(failure)


def _reporting_errors(function: Callable[[], Any]) -> None:
    from aqt.runtime.errors import InputError

    try:
        function()
    except InputError as error:
        sys.exit(f"aqt: {error}")
    except OSError as error:
        if error.errno in _NO_ROOM:
            sys.exit(f"aqt: cannot write {error.filename or 'the output'}: {error.strerror}")
        if error.errno in _NO_ACCESS or isinstance(error, PermissionError):
            sys.exit(f"aqt: cannot access {error.filename or 'a file'}: {error.strerror or error}")
        raise
