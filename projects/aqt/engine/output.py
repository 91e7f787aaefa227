"""A run's output folder: who may write to it, and what stays of an earlier run."""

import fcntl
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.config import CfgNode, LazyConfig
from detectron2.utils import comm
from omegaconf import DictConfig

from aqt.config import dump_config
from aqt.data.atomic import replacing, write_atomically
from aqt.destinations import check_empty, numbered_path, writing_into
from aqt.engine.saving import holds_checkpoints
from aqt.errors import InputError

logger = logging.getLogger(__name__)

_LOCK = ".lock"


def check_unused(folder: Path, resume: bool) -> None:
    """For a command that trains: refuse a folder with any files but those of a run, which only `resume` may touch."""
    if holds_checkpoints(folder) and not resume:
        raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another --output.")
    if not (folder / _LOCK).exists():  # Otherwise its files are those of a run, if only of one that failed early.
        check_empty(folder)


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock however the process ends."""
    if not comm.is_main_process():
        yield
        return
    with writing_into(folder):
        lock = (folder / _LOCK).open("w")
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
        set_scores_aside(folder)
    if (metrics := folder / "metrics.json").is_file() and not first_step:  # They may be another program's.
        metrics.replace(numbered_path(folder / "metrics.previous.json"))
    elif metrics.is_file():
        kept = []
        for line in metrics.read_bytes().splitlines(keepends=True):
            step = re.search(rb'"iteration": (\d+)', line)
            if line.endswith(b"\n") and not (step and int(step[1]) >= first_step):
                kept.append(line)
        with replacing(metrics) as file:
            file.writelines(kept)


def set_scores_aside(folder: Path) -> None:
    for place in (folder, *folder.glob("test[0-9]*_*")):
        for scores in (*place.glob("results.json"), *place.glob("precision_recall.json")):
            scores.replace(scores.with_suffix(".previous.json"))


def save_config(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """A YAML recipe's copy can be run again. A LazyConfig's is for reading: its Python file is what runs."""
    if isinstance(cfg, CfgNode):
        path, text = folder / "config.yaml", dump_config(cfg)
        if path.exists() and path.read_bytes() != text.encode():  # It may be written by hand.
            shutil.copy(path, numbered_path(folder / "config.previous.yaml"))
        write_atomically(path, text)
    else:
        LazyConfig.save(cfg, str(folder / "lazy_config.yaml"))
