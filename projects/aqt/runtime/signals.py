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


@contextmanager
def noting_stop_signals(then: Callable[[], None] = lambda: None, *, escapable: bool = False) -> Iterator[list[int]]:
    """While this lasts, SIGTERM and Ctrl-C only add their numbers to the list, and call `then`.

    If `escapable`, a second Ctrl-C raises KeyboardInterrupt as usual.
    """
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if escapable and number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        then()

    is_main = threading.current_thread() is threading.main_thread()  # No other thread may set a handler.
    handlers = {stop: signal.signal(stop, note) for stop in STOP_SIGNALS if is_main}
    try:
        yield received
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
