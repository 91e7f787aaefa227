"""Compiling a Numba kernel to a C function that `run_on_threads` can call, with a cache on disk."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from aqt.ops import simd


def compile_job(kernel: Callable[[Any], None], variant: str) -> Any:
    """`kernel` takes the address of its job. `variant` must name every constant that it closes over."""
    # Numba names cache files after the function. Variants that shared a name could swap files when compiled
    # at once, and it notices changes to the kernel's own file only.
    kernel.__qualname__ = f"{variant}_{zlib.crc32(Path(simd.__file__).read_bytes())}"
    signature = numba.void(numba.types.voidptr)
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(kernel)
    except (RuntimeError, OSError):  # No cache folder is writable.
        return numba.cfunc(signature, error_model="numpy")(kernel)
