"""Sends the log of a run or a command to its file and to the console."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from detectron2.utils import comm

from aqt.runtime.atomic import open_atomically
from aqt.runtime.destinations import writing_into

# Whether to print the log. "warnings" prints only those, less the notes on the data, which a plan has shown.
type Console = bool | Literal["warnings"]


@contextmanager
def logging_to(folder: Path | None, console: Console = True) -> Iterator[None]:
    """Send the first process's log to any `folder`/log.txt and to standard output, for as long as this lasts.

    Detectron2's `setup_logger` cannot be undone, so a second run in a process would write to both logs.
    """
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if comm.is_main_process() and console:
        handlers.append(logging.StreamHandler(sys.stdout))
        if console == "warnings":
            handlers[-1].addFilter(_is_new_warning)
    if not comm.is_main_process():  # Only this process knows of the images that it skips.
        handlers.append(logging.StreamHandler(sys.stderr))
        handlers[-1].addFilter(logging.Filter("aqt.data.loaders"))
    if comm.is_main_process() and folder:
        with writing_into(folder):
            handlers.append(_open_log(folder / "log.txt"))
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
    earlier_levels = {}
    for logger in map(logging.getLogger, ("aqt", "detectron2", "fvcore")):
        earlier_levels[logger] = logger.level
        logger.setLevel(logging.INFO)
        for handler in handlers:
            logger.addHandler(handler)
    try:
        yield
    finally:
        for logger, level in earlier_levels.items():
            logger.setLevel(level)
            for handler in handlers:
                logger.removeHandler(handler)
        for handler in handlers:
            handler.close()


def _is_new_warning(record: logging.LogRecord) -> bool:
    is_note_on_data = record.name.startswith("aqt.data.") and record.name != "aqt.data.loaders"
    return record.levelno >= logging.WARNING and not is_note_on_data


def _open_log(path: Path) -> logging.Handler:
    if path.is_file() and path.stat().st_nlink > 1:  # After `cp -al`, appending would change the original's log too.
        with path.open("rb") as shared, open_atomically(path) as own:
            shutil.copyfileobj(shared, own)
    return _LogFile(path, encoding="utf-8")


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, logging would print a traceback for every line. The next checkpoint reports it."""
