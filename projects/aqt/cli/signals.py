"""Lets a command finish its files when it is asked to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_stop_signals() -> Iterator[list[int]]:
    """While this lasts, Ctrl-C and SIGTERM only add their numbers to the list."""
    received: list[int] = []
    handlers = {
        stop: signal.signal(stop, lambda number, _: received.append(number)) for stop in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
