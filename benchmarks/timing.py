"""Times one contender on one workload, in a process of its own so that its peak memory is its own."""

import importlib
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch

from benchmarks.workload import Workload


class Timing(NamedTuple):
    seconds: float  # the median after the first call
    first_seconds: float
    peak_gb: float  # allocated on a GPU; the whole process's resident memory on the CPU


def seconds_of(function: Callable[[], Any], device: str) -> float:
    start = time.perf_counter()
    function()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _time(contender: str, work: str, workload: Workload, rounds: int) -> Timing:
    torch.manual_seed(0)
    # A peer that gets mixed precision gets TF32 too. aqt runs as its trainer does, without.
    torch.backends.cuda.matmul.allow_tf32 = workload.precision != "float32" and contender != Workload.__module__
    function = getattr(importlib.import_module(contender), work)(workload)
    first, *rest = (seconds_of(function, workload.device) for _ in range(1 + rounds))
    on_gpu = workload.device == "cuda"
    peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(statistics.median(rest), first, peak / 1e9)


def time_in_new_process(contender: str, work: str, workload: Workload, rounds: int) -> Timing:
    """`contender` names a module, and `work` is "training" or "inference"."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time, contender, work, workload, rounds).result()


def matmul_flops(device: str, precision: str) -> float:
    """The hardware's limit: operations a second in a large matrix product."""
    side = 8192 if device == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=getattr(torch, precision))
    return 2 * side**3 / min(seconds_of(lambda: matrix @ matrix, device) for _ in range(8))
