"""The tables of docs/results.md: `python -m benchmarks.accuracy BDD_MINI OUTPUT`.

It may be stopped at any time. Run again, it keeps the finished runs and resumes the others.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tabulate import tabulate

import aqt
from aqt.data.benchmarks.bdd_mini import write_fog
from aqt.data.cores import usable_cores
from aqt.engine import run_training
from aqt.engine.saving import holds_checkpoints
from benchmarks.accuracy_rows import SHARED_STEPS, TABLES, Row

SHARED_CHECKPOINT = f"model_{SHARED_STEPS - 1:07d}.pth"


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

    def score(self) -> float | None:
        shifts = [self.shift] if self.row.reads_target else self.row.shifts
        name = f"test{shifts.index(self.shift)}_{self._labels(self.shift, 'val').stem}" if len(shifts) > 1 else ""
        if not (results := self.folder / name / "results.json").exists() or not self._is_done():
            return None
        return json.loads(results.read_bytes())["bbox"]["AP50-car"]

    def _is_done(self) -> bool:
        return (self.folder / "done").exists()

    def _labels(self, shift: str, split: str) -> Path:
        return self.data / "annotations" / f"{'night' if shift == 'night' else 'day'}_{split}.json"

    def _images(self, shift: str, split: str) -> Path:
        return (self.output if shift == "fog" else self.data) / f"{shift}_{split}"

    def settings(self) -> dict[str, Any]:
        labelled, scored = self.shift if self.row.oracle else "day", self.row.shifts
        scored = (self.shift,) if self.row.reads_target else scored
        return {
            "DATASETS.TRAIN": self._labels(labelled, "train"),
            "DATASETS.TRAIN_IMAGES": self._images(labelled, "train"),
            "DATASETS.TARGET": self._images(self.shift, "train"),
            "DATASETS.TEST": [self._labels(shift, "val") for shift in scored],
            "DATASETS.TEST_IMAGES": [self._images(shift, "val") for shift in scored],
            "SEED": self.seed,
            "OUTPUT_DIR": self.folder,
        } | dict(self.row.settings)

    def train(self) -> None:
        if self._is_done():
            return
        if self.row.shares_start and not holds_checkpoints(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(_shared_start(self).folder / SHARED_CHECKPOINT, self.folder / "copying")
            (self.folder / "copying").replace(self.folder / SHARED_CHECKPOINT)
        cfg = aqt.get_config(self.row.recipe, [item for pair in self.settings().items() for item in pair])
        run_training(cfg, resume=True, console=False)
        (self.folder / "done").touch()
        print(f"Finished {self.folder}", flush=True)


def _shared_start(run: Run) -> Run:
    settings = {"SOLVER.MAX_ITER": SHARED_STEPS, "SOLVER.STEPS": []}
    row = Row("start", "", "small/source_only.yaml", settings, shifts=(), reads_target=False, shares_start=False)
    return Run(row, "day", run.seed, run.data, run.output)


def _runs(row: Row, arguments: argparse.Namespace) -> Iterator[Run]:
    for seed in arguments.seeds if row.all_seeds else arguments.seeds[:1]:
        for shift in row.shifts:
            yield Run(row, shift, seed, arguments.data.absolute(), arguments.output.absolute())


def _train_all(runs: list[Run], jobs: int) -> None:
    threads = (max(usable_cores() // jobs, 1),)
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, threads) as pool:
        for stage in ([_shared_start(run) for run in runs if run.row.shares_start], runs):
            list(pool.map(Run.train, {run.folder: run for run in stage}.values()))


def _cell(runs: list[Run]) -> str:
    scores = [score for run in runs if (score := run.score()) is not None]
    if len(scores) < 2:
        return f"{scores[0]:.1f}" if scores else "not run" * bool(runs)
    return f"{fmean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f}, {len(scores)} seeds)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what datasets_prep/bdd_mini.py wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    parser.add_argument("--only", nargs="*", default=["*"], metavar="SHIFT/ROW", help="patterns; none just prints")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    arguments = parser.parse_args()

    for split in ("train", "val"):
        if not (fog := arguments.output / f"fog_{split}").exists():
            write_fog(arguments.data / f"day_{split}", fog.with_suffix(".partial"))
            fog.with_suffix(".partial").replace(fog)
    runs = [run for rows in TABLES.values() for row in rows for run in _runs(row, arguments)]
    wanted = [run for run in runs if any(fnmatch(f"{run.shift}/{run.row.name}", only) for only in arguments.only)]
    _train_all(sorted(wanted, key=lambda run: arguments.seeds.index(run.seed)), arguments.jobs)

    for title, rows in TABLES.items():
        shifts = [shift for shift in ("fog", "night", "day") if any(shift in row.shifts for row in rows)]
        cells = [
            [row.title, *(_cell([run for run in _runs(row, arguments) if run.shift == shift]) for shift in shifts)]
            for row in rows
        ]
        print(f"\n{tabulate(cells, [title, *shifts], 'github', disable_numparse=True)}")


if __name__ == "__main__":
    main()
