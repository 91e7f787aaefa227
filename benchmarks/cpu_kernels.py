"""What the optional CPU kernels save of a training step: `python -m benchmarks.cpu_kernels`.

Steps with and without each kernel take turns in one process, so that a drifting machine treats them alike.
"""

import statistics
from collections import defaultdict
from contextlib import nullcontext
from typing import Any
from unittest import mock

import torch
from tabulate import tabulate

from aqt.runtime.hardware import choose_precision
from benchmarks.timing import seconds_of
from benchmarks.workload import Workload, training

ROUNDS = 3
# For each kernel, a name in aqt and the value that switches it off.
SWITCHES: dict[str, tuple[str, Any]] = {
    "Winograd convolution": ("aqt.ops.convolution.MIN_CELLS", 2**40),
    "hashed dropout": ("aqt.ops.dropout.runs_eagerly_on_cpu", lambda _: False),
}


def savings(precision: str) -> list[list[Any]]:
    """A row for each kernel: the step's seconds with it and without it, and the share that it saves."""
    step = training(Workload("cpu", precision, images=1))
    step()
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for without in ("", *SWITCHES):
            with mock.patch(*SWITCHES[without]) if without else nullcontext():
                times[without].append(seconds_of(step, "cpu"))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return [
        [name, precision, medians[""], medians[name], f"{1 - medians[''] / medians[name]:.0%}"] for name in SWITCHES
    ]


if __name__ == "__main__":
    rows = savings("float32")
    if choose_precision("auto", torch.device("cpu")) == torch.bfloat16:
        rows += savings("bfloat16")
    print(tabulate(rows, ["kernel", "precision", "with, s", "without, s", "saved"], floatfmt=".2f"))
