"""The tables of docs/results.md: `python -m benchmarks.accuracy BDD_MINI OUTPUT`.

It may be stopped at any time. Run again, it keeps the finished runs and resumes the others.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import torch
from tabulate import tabulate

from aqt.data.benchmarks.bdd_mini import write_fog
from aqt.runtime.cores import usable_cores
from benchmarks.accuracy_rows import LONG_PLUS, TABLES, Row
from benchmarks.accuracy_run import Run


def _runs(row: Row, arguments: argparse.Namespace) -> Iterator[Run]:
    for seed in arguments.seeds if row.all_seeds else arguments.seeds[:1]:
        for shift in row.shifts:
            yield Run(row, shift, seed, arguments.data.absolute(), arguments.output.absolute())


def _train_all(runs: list[Run], jobs: int) -> None:
    """On one thread each, since another number would round differently."""
    waiting = {run.folder: run for run in runs if not run.is_done}
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        list(pool.map(Run.train, waiting.values()))


def _cell(runs: list[Run]) -> str:
    scores = [run.score() for run in runs if run.is_done]
    if len(scores) < 2:
        return f"{scores[0]:.1f}" if scores else "not run" * bool(runs)
    return f"{fmean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})"


def _choices(run: Run) -> list[str]:
    """What the last checkpoint scores, the one with the best label-free signal, and the best."""
    checkpoints = run.checkpoints()
    chosen = checkpoints[-1], max(checkpoints, key=lambda each: each[1]), max(checkpoints)
    return [run.shift, *(f"{score:.1f}" for score, _ in chosen)]


def _print_tables(arguments: argparse.Namespace) -> None:
    tables = {}
    for title, rows in TABLES.items():
        shifts = [shift for shift in ("fog", "night", "day") if any(shift in row.shifts for row in rows)]
        tables[title, *shifts] = [
            [row.title, *(_cell([run for run in _runs(row, arguments) if run.shift == shift]) for shift in shifts)]
            for row in rows
        ]
    long_runs = [run for run in _runs(LONG_PLUS, arguments) if run.is_done]
    tables["the long run's checkpoint", "last", "most agreement", "best"] = list(map(_choices, long_runs))
    for headers, cells in tables.items():
        print(f"\n{tabulate(cells, headers, 'github', disable_numparse=bool(cells))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what datasets_prep/bdd_mini.py wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    parser.add_argument("--only", nargs="*", default=["*"], metavar="SHIFT/ROW", help="patterns; none just prints")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="runs at a time")
    arguments = parser.parse_args()

    for split in ("train", "val"):
        if not (fog := arguments.output / f"fog_{split}").exists():
            write_fog(arguments.data / f"day_{split}", fog.with_suffix(".partial"))
            fog.with_suffix(".partial").replace(fog)
    runs = [run for rows in TABLES.values() for row in rows for run in _runs(row, arguments)]
    wanted = [run for only in arguments.only for run in runs if fnmatch(f"{run.shift}/{run.row.name}", only)]
    _train_all(sorted(wanted, key=lambda run: arguments.seeds.index(run.seed)), arguments.jobs)
    _print_tables(arguments)


if __name__ == "__main__":
    main()
