"""Writes and prunes a run's checkpoints, and finds the one that a resumed run starts from."""

import logging
import re
from pathlib import Path
from typing import Any

from detectron2.engine import HookBase

from aqt.checkpoint import read_checkpoint, write_checkpoint
from aqt.runtime.atomic import write_atomically
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

FINAL = "model_final.pth"


def numbered_checkpoints(folder: Path) -> list[Path]:
    """The periodic checkpoints in a run's folder, model_<step>.pth, from the oldest to the newest."""
    paths = [path for path in folder.glob("model_*.pth") if re.fullmatch(r"model_\d{7,}", path.stem)]
    return sorted(paths, key=_step)


def _step(path: Path) -> int:
    return int(path.stem.removeprefix("model_"))


def _named_checkpoints(folder: Path) -> list[Path]:
    """The checkpoints without a step in their name: the final one, and any that `last_checkpoint` names."""
    pointer = folder / "last_checkpoint"
    paths = {folder / FINAL}
    if pointer.is_file():
        paths.add(folder / pointer.read_text().strip())
    return sorted(filter(Path.is_file, paths.difference(numbered_checkpoints(folder))))


def holds_checkpoints(folder: Path) -> bool:
    """Whether `folder` holds any checkpoint file of a run. No file is checked for damage."""
    return bool(_named_checkpoints(folder) or numbered_checkpoints(folder))


def newest_checkpoint(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """The path and content of the readable checkpoint with the latest step, or None if there is none.

    It does not rely on `last_checkpoint`, which a kill can leave naming an older one. A damaged file is passed over
    with a warning, and raises an `InputError` if no other is left.
    """
    newest, latest_step, problems = None, -1, []
    numbered = numbered_checkpoints(folder)
    for path in [*_named_checkpoints(folder), *reversed(numbered)]:
        if path in numbered and _step(path) <= latest_step:
            break
        try:
            checkpoint = read_checkpoint(path)
            if "trainer" not in checkpoint:
                raise InputError(f"{path} holds weights, but no run to continue.")
        except InputError as error:
            problems.append(str(error))
            continue
        if checkpoint["iteration"] > latest_step:
            newest, latest_step = (path, checkpoint), checkpoint["iteration"]
    if problems and not newest:
        raise InputError(" ".join(problems))
    for problem in problems:
        logger.warning("Passing over a checkpoint: %s", problem)
    return newest


class CheckpointHook(HookBase):
    """Saves a checkpoint every `period` steps, on an interrupt, and as model_final.pth when training ends."""

    def __init__(self, folder: Path, description: dict[str, Any], *, period: int, keep: int) -> None:
        """Set up the hook to write into `folder`.

        Args:
            description: the entries that all checkpoints of the run share, such as `architecture`.
            period: the steps between checkpoints. 0 saves only at the end.
            keep: how many periodic checkpoints stay. 0 keeps all.
        """
        self.folder, self.description, self.period, self.keep = folder, description, period, keep

    def before_train(self) -> None:
        # A resumed run with no step left still needs its final checkpoint.
        if self.trainer.start_iter == self.trainer.max_iter or self.trainer.method.stop_reason:
            self.save(FINAL, self.trainer.iter - 1)

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.interrupted or (self.period and (trainer.iter + 1) % self.period == 0):
            self.save(f"model_{trainer.iter:07d}.pth", trainer.iter)
        if trainer.iter + 1 == trainer.max_iter or trainer.method.stop_reason:
            self.save(FINAL, trainer.iter)

    def save(self, name: str, step: int) -> None:
        """Write the state after `step` to the file `name`, and delete the oldest periodic checkpoints."""
        trainer = self.trainer
        # A teacher has no adapters, so the student's are kept beside it.
        weights = trainer.model.state_dict() | trainer.method.delivered_model.state_dict()
        weights = {key: value for key, value in weights.items() if not key.startswith("partner.")}  # It has an entry.
        state = trainer.state_dict() | {"iteration": step}
        content = self.description | {"model": weights, "iteration": step, "trainer": state}
        if trainer.method.stop_reason:
            content["stopped"] = trainer.method.stop_reason
        logger.info("Saving checkpoint to %s", self.folder / name)
        write_checkpoint(self.folder / name, content)
        write_atomically(self.folder / "last_checkpoint", name)  # Detectron2's tools read it.
        # Prune only now that a newer checkpoint is whole. Any with a later step were passed over as damaged.
        if self.keep:
            older = [path for path in numbered_checkpoints(self.folder) if _step(path) <= step]
            for path in older[: -self.keep]:
                path.unlink()
