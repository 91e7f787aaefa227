"""What loading and logging add to a step: `python -m benchmarks.overhead RECIPE [KEY VALUE ...]`.

It trains the recipe, which should be cut to a few steps, then repeats those steps on batches held in memory.
"""

import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from detectron2.engine import default_writers, hooks

import aqt
from aqt.data.streams import Stream
from aqt.engine.assembly import build_trainer
from aqt.engine.building import as_tree
from aqt.runtime.logs import logging_to


def _in_memory(stream: Stream, seed: int, steps: int) -> Stream:
    batches = list(islice(stream.loader.batches(seed, 0), steps))
    loader: Any = SimpleNamespace(batches=lambda seed, step: iter(batches))
    return replace(stream, loader=loader)


def seconds_a_step(recipe: str, overrides: list[str], bare: bool) -> float:
    """The mean, from the end of the first step on."""
    tree = as_tree(aqt.get_config(recipe, [*overrides, "SOLVER.BURN_IN", 0, "DATASETS.TEST", ""]))
    trainer, _ = build_trainer(tree)
    steps, ends = tree.train.max_iter, []
    with TemporaryDirectory() as folder, logging_to(Path(folder), console=False):
        if bare:
            trainer.streams = [_in_memory(stream, trainer.seed, steps) for stream in trainer.streams]
        else:
            writers = hooks.PeriodicWriter(default_writers(folder, steps), tree.train.log_period)
            trainer.register_hooks([hooks.IterationTimer(), writers])
        trainer.register_hooks([hooks.CallbackHook(after_step=lambda _: ends.append(time.perf_counter()))])
        trainer.train(0, steps)
    return (ends[-1] - ends[0]) / (steps - 1)


if __name__ == "__main__":
    run, bare = (seconds_a_step(sys.argv[1], sys.argv[2:], bare) for bare in (False, True))
    print(f"a step of a run: {run:.3f} s; the bare step: {bare:.3f} s; added: {run / bare - 1:.1%}")
