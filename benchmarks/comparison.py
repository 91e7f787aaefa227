"""Runs aqt and its peers side by side, and prints the table of ratios."""

import argparse
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from tabulate import tabulate

from benchmarks import attention
from benchmarks.counts import count
from benchmarks.timing import Timing, matmul_flops, time_in_new_process
from benchmarks.workload import Workload

OURS, TRANSFORMERS = "benchmarks.workload", "benchmarks.transformers_peer"


class Entry(NamedTuple):
    name: str
    contender: str
    workload: Workload


def parse_peer(description: str | None) -> str | None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer", metavar="MODULE", help="one more contender; benchmarks/workload.py has the interface")
    return parser.parse_args().peer


def compare(work: str, entries: Sequence[Entry], rounds: int) -> list[dict[str, Any]]:
    """A row for each entry. Ratios are to the first, which is aqt's."""
    base = entries[0].workload
    title = f"step, {base.images} + {base.images}" if work == "training" else f"inference, {base.images}"
    flops = count(work, base.images)["flops"]
    rows: list[dict[str, Any]] = []
    for name, contender, workload in entries:
        limit = flops / matmul_flops(workload.device, workload.precision)
        try:
            timing = time_in_new_process(contender, work, workload, rounds)
        except torch.OutOfMemoryError:
            timing = Timing(math.nan, math.nan, math.inf)
        row = {"work": title, "contender": name, "precision": workload.precision, "seconds": timing.seconds}
        row |= {"ratio": timing.seconds / (rows[0]["seconds"] if rows else timing.seconds)}
        row |= {"peak GB": timing.peak_gb, "x limit": timing.seconds / limit, "first call": timing.first_seconds}
        rows.append(row)
        print(row, flush=True)
    return rows


def print_tables(rows: list[dict[str, Any]], device: str) -> None:
    print("\nDeformable attention, forward + backward, beside the peers that can be imported")
    print(tabulate(attention.measure(device), "keys", floatfmt=".4g"))
    print_model_table(rows)


def print_model_table(rows: list[dict[str, Any]]) -> None:
    print("\nThe model at 667x1333. ratio: time over aqt's. x limit: time over aqt's products at matmul speed.")
    print(tabulate(rows, "keys", floatfmt=".3g"))
