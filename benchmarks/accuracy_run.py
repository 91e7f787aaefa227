"""One row of docs/results.md, on one shift and with one seed: how it trains, and what it scored."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

import aqt
from aqt.engine import run_training
from aqt.engine.saving import FINAL, holds_checkpoints
from aqt.runtime.atomic import open_atomically
from benchmarks.accuracy_rows import START, Row

START_SEED = 42
SCORE = "AP50-car"


@dataclass(frozen=True)
class Run:
    row: Row
    shift: str  # fog, night, or day for none
    seed: int
    data: Path
    output: Path

    @property
    def folder(self) -> Path:
        """A run that never reads the target serves every shift."""
        return self.output / f"seed{self.seed}" / (self.shift if self.row.reads_target else "any") / self.row.name

    @property
    def is_done(self) -> bool:
        return (self.folder / "done").exists()

    @property
    def _scored_shifts(self) -> tuple[str, ...]:
        return (self.shift,) if self.row.reads_target and self.row.shifts else self.row.shifts

    def score(self) -> float:
        shifts = self._scored_shifts
        name = f"test{shifts.index(self.shift)}_{self._labels(self.shift, 'val').stem}" if len(shifts) > 1 else ""
        return json.loads((self.folder / name / "results.json").read_bytes())["bbox"][SCORE]

    def checkpoints(self) -> list[tuple[float, float]]:
        """The score and the agreement between views at each evaluation of the teacher, in order."""
        found, agreement = [], None
        for line in map(json.loads, (self.folder / "metrics.json").read_text().splitlines()):
            agreement = line.get("agreement", agreement)
            if agreement is not None and f"bbox/{SCORE}" in line:
                found.append((line[f"bbox/{SCORE}"], agreement))
        return found

    def _labels(self, shift: str, split: str) -> Path:
        return self.data / "annotations" / f"{'night' if shift == 'night' else 'day'}_{split}.json"

    def _images(self, shift: str, split: str) -> Path:
        return (self.output if shift == "fog" else self.data) / f"{shift}_{split}"

    def settings(self) -> dict[str, Any]:
        labelled = self.shift if self.row.oracle else "day"
        return {
            "DATASETS.TRAIN": self._labels(labelled, "train"),
            "DATASETS.TRAIN_IMAGES": self._images(labelled, "train"),
            "DATASETS.TARGET": self._images(self.shift, "train"),
            "DATASETS.TEST": [self._labels(shift, "val") for shift in self._scored_shifts],
            "DATASETS.TEST_IMAGES": [self._images(shift, "val") for shift in self._scored_shifts],
            "SOLVER.CHECKPOINT_PERIOD": 100,
            "SOLVER.CHECKPOINTS_TO_KEEP": 1,
            "SEED": self.seed,
            "OUTPUT_DIR": self.folder,
        } | dict(self.row.settings)

    def train(self) -> None:
        """And first what it starts from. It waits for another process that is training either."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".training"):
            if self.is_done:
                return
            if self.row.start and not holds_checkpoints(self.folder):
                self._begin_from(self.row.start)
            cfg = aqt.get_config(self.row.recipe, [item for pair in self.settings().items() for item in pair])
            run_training(cfg, resume=True, console=False)
            (self.folder / "done").touch()
        print(f"Finished {self.folder}", flush=True)

    def _begin_from(self, row: Row) -> None:
        start = replace(self, row=row, seed=START_SEED if row == START else self.seed)
        start.train()
        name = f"model_{row.settings['SOLVER.MAX_ITER'] - 1:07d}.pth"
        with (start.folder / FINAL).open("rb") as saved, open_atomically(self.folder / name) as copy:
            shutil.copyfileobj(saved, copy)
