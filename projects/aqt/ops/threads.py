"""Run a C function on PyTorch's own threads.

A second pool would compete with OpenMP's, whose threads spin for a while after every PyTorch operator.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def run_on_threads(function: int, argument: int, threads: int) -> None:
    """Call the `void function(void *)` at an address once on each of at most `threads` threads, and wait."""
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)
    if threads == 1:  # As in DataLoader workers, where the parent's OpenMP pool is unusable.
        call(argument)
    elif parallel := _openmp_parallel():
        parallel(function, argument, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(call, [argument] * threads))


@cache
def _openmp_parallel() -> Callable[[int, int, int, int], None] | None:
    """`#pragma omp parallel` of the runtime that PyTorch links. GNU's, LLVM's and Intel's export it."""
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    try:
        return signature(("GOMP_parallel", ctypes.CDLL(torch._C.__file__)))
    except (AttributeError, OSError):
        return None
