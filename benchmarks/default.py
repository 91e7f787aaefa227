"""The default's tables in docs/results.md: `python -m benchmarks.default BDD_MINI OUTPUT --carla CARLA`.

It may be stopped at any time. Run again, it keeps the finished runs and resumes the others.
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import torch
from tabulate import tabulate

from aqt.runtime.cores import usable_cores
from benchmarks.default_runs import DEFAULT, ROWS, SHIFTS, SOURCE_ONLY, Data, Run
from benchmarks.default_scores import ShiftScores


def _adapt_all(runs: list[Run], jobs: int) -> None:
    """On one thread each, since another number would round differently."""
    waiting = {run.folder: run for run in reversed(runs) if not run.is_done}
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        list(pool.map(Run.adapt, reversed(waiting.values())))


def _cell(scores: list[float], digits: int) -> str:
    each = ", ".join(f"{score:.{digits}f}" for score in scores)
    return f"{fmean(scores):.{digits}f} ({each})" if len(scores) > 1 else each


def _print_tables(runs: list[Run]) -> None:
    scores: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
    pairs = []
    for shift in SHIFTS:
        done = [run for run in runs if run.shift == shift and run.is_done]
        defaults = [run for run in done if run.row == DEFAULT]
        if not defaults:
            continue
        scored = ShiftScores(defaults[0], done)
        for row, measure, value in scored.measures():
            scores[measure][row, shift].append(value)
        pairs += scored.verdicts()
    for measure, cells in scores.items():
        digits, table = 3 if "F1" in measure else 2 if "share" in measure else 1, []
        for row in dict.fromkeys(row for row, _ in cells):
            table.append([row, *(_cell(cells.get((row, shift), []), digits) for shift in SHIFTS)])
        print(f"\n{tabulate(table, [measure, *SHIFTS], 'github', disable_numparse=True)}")
    headers = ["shift", "this model", "against", "true change", "estimate", "verdict"]
    print(f"\n{tabulate(pairs, headers, 'github', disable_numparse=bool(pairs))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what datasets_prep/bdd_mini.py wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--carla", type=Path, help="a clone of DanielHfnr/Carla-Object-Detection-Dataset, for sim")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    parser.add_argument("--only", nargs="*", default=["*"], metavar="SHIFT/ROW/SEED", help="patterns; none just prints")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="runs at a time")
    parser.add_argument("--no-tables", action="store_true", help="only train")
    arguments = parser.parse_args()

    data = Data(arguments.data.absolute(), arguments.output.absolute())
    data.prepare(arguments.carla)
    runs = []
    for seed in arguments.seeds:
        for row in ROWS if seed == arguments.seeds[0] else (SOURCE_ONLY, DEFAULT):
            runs += [
                Run(row, shift, seed, data) for shift in SHIFTS if shift != "sim" or data.labels("sim_train").exists()
            ]
    wanted = [run for only in arguments.only for run in runs if fnmatch(f"{run.shift}/{run.row.name}/{run.seed}", only)]
    _adapt_all(wanted, arguments.jobs)
    if not arguments.no_tables:
        _print_tables(runs)


if __name__ == "__main__":
    main()
