"""A run's output folder: its log, its copy of the config and its last checkpoint."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.config import CfgNode, LazyConfig
from detectron2.utils import comm
from detectron2.utils.file_io import PathManager
from omegaconf import DictConfig

from aqt.config import dump_config


@contextmanager
def logging_to(folder: Path, console: bool = True) -> Iterator[None]:
    """Send the first process's log to `folder`/log.txt and to standard output, for as long as this lasts.

    Detectron2's `setup_logger` cannot be undone, so a second run in a process would write to both logs.
    """
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on Detectron2 0.6.
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if comm.is_main_process():
        folder.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(folder / "log.txt", encoding="utf-8"))
        handlers += [logging.StreamHandler(sys.stdout)] if console else []
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("aqt", "detectron2", "fvcore"))}
    for handler in handlers:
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


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / "last_checkpoint"
    return folder / pointer.read_text().strip() if pointer.is_file() else None


def save_config(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """A YAML recipe's copy can be run again. A LazyConfig's is for reading: its Python file is what runs."""
    if isinstance(cfg, CfgNode):
        (folder / "config.yaml").write_text(dump_config(cfg), encoding="utf-8")
    else:
        LazyConfig.save(cfg, str(folder / "lazy_config.yaml"))
