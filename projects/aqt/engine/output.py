"""Locks a run's output folder, and deals with the files that an earlier run left in it."""

import fcntl
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.utils import comm

from aqt.engine.saving import holds_checkpoints
from aqt.evaluation.report import CURVES_FILE
from aqt.runtime.atomic import open_atomically
from aqt.runtime.destinations import check_empty, check_not_a_link, numbered_path, unused_path, writing_into
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_LOCK = ".lock"
_TEST_FOLDERS = "test[0-9]*_*"  # With several test sets, each has a folder for its scores.


def check_unused(folder: Path, resume: bool) -> None:
    """Refuse an output folder that holds other files than a run's, or that holds a run unless `resume` is set."""
    if holds_checkpoints(folder) and not resume:
        raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another --output.")
    if not (folder / _LOCK).exists():  # Otherwise its files are those of a run, if only of one that failed early.
        check_empty(folder)


def check_no_links(folder: Path) -> None:
    """Refuse a symbolic link in the place of a file that a run appends to, or of a folder that it writes into.

    A run writes all other files under a new name and then renames them, which replaces a link and not its target.
    """
    for path in (folder / _LOCK, folder / "log.txt", folder / "metrics.json", *folder.glob(_TEST_FOLDERS)):
        check_not_a_link(path)


@contextmanager
def lock_output(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock however the process ends."""
    if not comm.is_main_process():
        yield
        return
    check_no_links(folder)
    with writing_into(folder):
        lock = (folder / _LOCK).open("a")
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike flock's, forked workers do not inherit it.
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another run is using {folder}. Stop it, or choose another OUTPUT_DIR.") from None
        except OSError as error:  # Some cluster file systems are mounted without locks.
            logger.warning("Cannot lock %s (%s). Make sure that no other run uses it.", folder, error.strerror)
        yield


def discard_unsaved_steps(folder: Path, first_step: int) -> None:
    """Remove what a killed run left: half-written files, and the metrics of steps that will be done again."""
    metrics = folder / "metrics.json"
    for partial in folder.glob(".*.partial"):
        partial.unlink()
    if metrics.is_file() and not first_step:  # They may be another program's.
        metrics.replace(numbered_path(folder / "metrics.previous.json"))
    elif metrics.is_file():
        kept = []
        for line in metrics.read_bytes().splitlines(keepends=True):
            step = re.search(rb'"iteration": (\d+)', line)
            if line.endswith(b"\n") and not (step and int(step[1]) >= first_step):
                kept.append(line)
        with open_atomically(metrics) as file:
            file.writelines(kept)


def back_up_scores(folder: Path) -> None:
    """Rename the scores that `folder` holds, so that new ones replace none."""
    for place in (folder, *folder.glob(_TEST_FOLDERS)):
        for scores in (place / "results.json", place / CURVES_FILE):
            if scores.is_file():
                scores.replace(unused_path(scores.with_suffix(".previous.json")))
