"""Lets a long job finish its files when it is asked to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A job has stopped on the signal `number`. The message says what was kept."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return type(self), (str(self), self.number)


def is_main_thread() -> bool:
    """Whether this is the one thread that may set a signal's handler."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def noting_stop_signals(then: Callable[[], None] = lambda: None, *, escapable: bool = False) -> Iterator[list[int]]:
    """While this lasts, SIGTERM and Ctrl-C only add their numbers to the list, and call `then`.

    If `escapable`, a second Ctrl-C raises KeyboardInterrupt as usual. Off the main thread, the list stays empty.
    """
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if escapable and number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        then()

    earlier_handlers = {}
    for stop in STOP_SIGNALS:
        # A handler that was set outside Python reads as None, and could not be put back.
        if is_main_thread() and signal.getsignal(stop) is not None:
            earlier_handlers[stop] = signal.signal(stop, note)
    try:
        yield received
    finally:
        for stop, handler in earlier_handlers.items():
            signal.signal(stop, handler)
