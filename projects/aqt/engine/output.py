"""A run's output folder: its lock, its log and its copy of the config."""

import fcntl
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from detectron2.config import CfgNode, LazyConfig
from detectron2.utils import comm
from detectron2.utils.file_io import PathManager
from omegaconf import DictConfig

from aqt.config import dump_config
from aqt.data.atomic import replacing, write_atomically
from aqt.engine.saving import holds_checkpoints
from aqt.errors import InputError

logger = logging.getLogger(__name__)

_LOCK = ".lock"


@contextmanager
def logging_to(folder: Path | None, console: bool = True) -> Iterator[None]:
    """Send the first process's log to any `folder`/log.txt and to standard output, for as long as this lasts.

    Detectron2's `setup_logger` cannot be undone, so a second run in a process would write to both logs.
    """
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on Detectron2 0.6.
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if comm.is_main_process() and console:
        handlers.append(logging.StreamHandler(sys.stdout))
    if not comm.is_main_process():  # Only this process knows of the images that it skips.
        handlers.append(logging.StreamHandler(sys.stderr))
        handlers[-1].addFilter(logging.Filter("aqt.data.loaders"))
    if comm.is_main_process() and folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handlers.append(_LogFile(folder / "log.txt", encoding="utf-8"))
        except OSError as error:
            raise InputError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
    loggers = {each: each.level for each in map(logging.getLogger, ("aqt", "detectron2", "fvcore"))}
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
    for each in loggers:
        each.setLevel(logging.INFO)
        each.handlers += handlers
    try:
        yield
    finally:
        for each, level in loggers.items():
            each.setLevel(level)
            each.handlers = [handler for handler in each.handlers if handler not in handlers]
        for handler in handlers:
            handler.close()


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, logging would print a traceback for every line. The next checkpoint reports it."""


def check_empty(folder: Path) -> None:
    """Refuse to write among files that are there already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another --output.")


def check_unused(folder: Path, resume: bool) -> None:
    """For a command that trains: refuse a folder with any files but those of a run, which only `resume` may touch."""
    if holds_checkpoints(folder) and not resume:
        raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another --output.")
    if not (folder / _LOCK).exists():  # Otherwise its files are those of a run, if only of one that failed early.
        check_empty(folder)


def unused_folder(stem: Path) -> Path:
    """The first of `stem`1, `stem`2 and so on that does not exist."""
    return next(folder for number in count(1) if not (folder := stem.with_name(f"{stem.name}{number}")).exists())


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock however the process ends."""
    if not comm.is_main_process():
        yield
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("w")
    except OSError as error:
        raise InputError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike flock's, forked workers do not inherit it.
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another run is using {folder}. Stop it, or choose another OUTPUT_DIR.") from None
        except OSError as error:  # Some cluster file systems are mounted without locks.
            logger.warning("Cannot lock %s (%s). Make sure that no other run uses it.", folder, error.strerror)
        yield


def forget_unsaved_steps(folder: Path, first_step: int, last_step: int) -> None:
    """Remove what a killed run left: half-written files, and the metrics of steps that will be done again."""
    for partial in folder.glob(".*.partial"):
        partial.unlink()
    if first_step < last_step:  # They are those of a model that is about to change.
        for scores in (*folder.glob("results.json"), *folder.glob("precision_recall.json")):
            scores.replace(scores.with_suffix(".previous.json"))
    if (metrics := folder / "metrics.json").is_file():
        kept = []
        for line in metrics.read_bytes().splitlines(keepends=True):
            step = re.search(rb'"iteration": (\d+)', line)
            if line.endswith(b"\n") and not (step and int(step[1]) >= first_step):
                kept.append(line)
        with replacing(metrics) as file:
            file.writelines(kept)


def save_config(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """A YAML recipe's copy can be run again. A LazyConfig's is for reading: its Python file is what runs."""
    if isinstance(cfg, CfgNode):
        write_atomically(folder / "config.yaml", dump_config(cfg))
    else:
        LazyConfig.save(cfg, str(folder / "lazy_config.yaml"))
