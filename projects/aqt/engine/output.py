"""A run's output folder: its log, its copy of the config and its last checkpoint."""

import logging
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
from aqt.errors import InputError


@contextmanager
def logging_to(folder: Path | None, console: bool = True) -> Iterator[None]:
    """Send the first process's log to any `folder`/log.txt and to standard output, for as long as this lasts.

    Detectron2's `setup_logger` cannot be undone, so a second run in a process would write to both logs.
    """
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on Detectron2 0.6.
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if comm.is_main_process() and console:
        handlers.append(logging.StreamHandler(sys.stdout))
    if comm.is_main_process() and folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handlers.append(logging.FileHandler(folder / "log.txt", encoding="utf-8"))
        except OSError as error:
            raise InputError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("aqt", "detectron2", "fvcore"))}
    for handler in handlers:
        handler.addFilter(_is_no_mistake)
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.handlers += handlers
    try:
        yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
            logger.handlers = [handler for handler in logger.handlers if handler not in handlers]
        for handler in handlers:
            handler.close()


def _is_no_mistake(record: logging.LogRecord) -> bool:
    """Detectron2's trainer logs a traceback for every error. A user's mistake needs only its message."""
    return not (record.exc_info and isinstance(record.exc_info[1], InputError))


def check_empty(folder: Path) -> None:
    """Refuse to write among files that are there already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another --output.")


def unused_folder(stem: Path) -> Path:
    """The first of `stem`1, `stem`2 and so on that does not exist."""
    return next(folder for number in count(1) if not (folder := stem.with_name(f"{stem.name}{number}")).exists())


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / "last_checkpoint"
    return folder / pointer.read_text().strip() if pointer.is_file() else None


def save_config(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """A YAML recipe's copy can be run again. A LazyConfig's is for reading: its Python file is what runs."""
    if isinstance(cfg, CfgNode):
        (folder / "config.yaml").write_text(dump_config(cfg), encoding="utf-8")
    else:
        LazyConfig.save(cfg, str(folder / "lazy_config.yaml"))
