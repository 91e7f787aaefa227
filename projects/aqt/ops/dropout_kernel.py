"""The CPU kernel of dropout. It treats elements as plain bits, so one kernel serves all types of a size."""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from aqt.ops import simd
from aqt.ops.compilation import compile_job
from aqt.ops.threads import run_on_threads

CHUNK = 2**14


def copy_and_drop(source: Tensor, destination: Tensor, probability: float, seed: int) -> None:
    """Both are contiguous, and may be one tensor."""
    threshold = min(round(probability * 2**32), 2**32 - 1)
    job = np.array([0, source.data_ptr(), destination.data_ptr(), source.numel(), threshold, seed], np.int64)
    threads = torch.get_num_threads() if source.numel() > 4 * CHUNK else 1
    run_on_threads(_compile(source.element_size()).address, job.ctypes.data, threads)


@register_jitable(forceinline=True)
def _mix(bits: Any) -> Any:
    """MurmurHash3's 32-bit finaliser. The casts keep Numba from widening to 64 bits."""
    bits = np.uint32(np.uint32(bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> 16))


@cache
def _compile(element_size: int) -> Any:
    """A task is one chunk. The job's first number counts the tasks taken."""
    bits = getattr(np, f"uint{8 * element_size}")

    def kernel(address: Any) -> None:
        job = numba.carray(address, 6, np.int64)
        count, threshold, seed = job[3], np.uint32(job[4]), job[5]
        kept = simd.stack_array(bits, CHUNK)
        while True:
            task = simd.fetch_and_increment(simd.pointer(job.ctypes.data, np.int64), 0)
            if task * CHUNK >= count:
                break
            source = simd.advance(simd.pointer(job[1], bits), task * CHUNK)
            destination = simd.advance(simd.pointer(job[2], bits), task * CHUNK)
            start = _mix(np.uint32(_mix(np.uint32(task + (seed >> 32))) ^ np.uint32(seed)))
            size = min(CHUNK, count - task * CHUNK)
            # Through a buffer, since the compiler would not vectorise a loop whose two sides may overlap.
            for i in range(size):
                value = source[i]
                kept[i] = (
                    value if _mix(np.uint32(start + np.uint32(i) * np.uint32(0x9E3779B9))) >= threshold else bits(0)
                )
            for i in range(size):
                destination[i] = kept[i]

    return compile_job(kernel, f"drop_{element_size}")
