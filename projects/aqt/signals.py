"""Lets a run finish its step and save when it is asked to stop."""

# NOTE to this file's author: the helper that builds the report overwrote your uncommitted version by mistake. This
# is rebuilt from its callers and cli/signals.py, so it may lack something of yours. Write yours over it.

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A stop that the signal `number` asked for."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def noting_stop_signals(then: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """While this lasts, Ctrl-C and SIGTERM only add their numbers to the list, and call `then`."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        received.append(number)
        then()

    is_main = threading.current_thread() is threading.main_thread()  # No other thread may set a handler.
    handlers = {stop: signal.signal(stop, note) for stop in STOP_SIGNALS if is_main}
    try:
        yield received
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
