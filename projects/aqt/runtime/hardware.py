"""Chooses the device and the precision, and sets up the CPU's memory allocator."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from aqt.runtime.errors import InputError
from aqt.runtime.gpu import cudnn_settings, has_usable_gpu, why_no_gpu

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def default_device() -> str:
    """Return "cuda" if PyTorch can use a GPU here, and otherwise "cpu"."""
    return "cuda" if has_usable_gpu() else "cpu"


def checked_device(name: str) -> torch.device:
    """Parse a device's name, and raise an `InputError` that says why if PyTorch cannot use that device."""
    try:
        device = torch.device(name)
        if device.type != "cuda":  # Only making a tensor shows whether this build has the device.
            device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f'The device is "{name}", which PyTorch does not have here. Use "cpu" or "cuda".') from None
    if device.type != "cuda":
        return device
    reason = why_no_gpu()
    if reason:
        raise InputError(f"The device is {name}, which PyTorch cannot use. {reason}")
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"The device is {name}, but PyTorch sees {torch.cuda.device_count()} GPUs.")
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The dtype that a precision's name stands for. "auto" is half precision where the hardware has it."""
    if name in _PRECISIONS:
        return _PRECISIONS[name]
    if name != "auto":
        raise InputError(f'The precision is "{name}". Use auto, {", ".join(_PRECISIONS)}.')
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        if generation >= 8:  # Ampere and later
            return torch.bfloat16
        if generation == 7:  # Volta and Turing
            return torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


@contextmanager
def autocast(device: torch.device, precision: torch.dtype) -> Iterator[None]:
    """Run forward passes in `precision`. In float32, nothing is rounded to fewer bits."""
    mixed = nullcontext() if precision == torch.float32 else torch.autocast(device.type, dtype=precision)
    cudnn = cudnn_settings(precision) if device.type == "cuda" else nullcontext()
    with cudnn, mixed:
        yield


@contextmanager
def explain_out_of_memory(
    advice: str = "Lower SOLVER.IMS_PER_PASS, to 1 at least, which keeps the result; or INPUT.MAX_SIZE_TRAIN.",
) -> Iterator[None]:
    """Turn running out of CPU or GPU memory in the block into an `InputError` that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU, PyTorch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise InputError(f"Out of memory. {advice}") from None
        raise


def keep_freed_memory() -> None:
    """Make this process reuse large blocks of memory.

    By default glibc returns each to the system, and the next tensor pays a page fault for every 4 kB.
    """
    if platform.libc_ver()[0] == "glibc":
        # In malloc.h's numbers: never trim the heap, never map a block apart, and merge small free blocks at once.
        for option, value in ((-1, -1), (-4, 0), (1, 0)):
            ctypes.CDLL(None).mallopt(option, value)
