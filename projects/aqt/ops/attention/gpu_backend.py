"""The default on a GPU: the Triton backend, watched for failure so that callers can use the reference in its place.

Only a launch shows whether Triton works. It needs a C compiler, CUDA's and Python's headers, and a `ptxas` that
knows the GPU.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

triton_has_failed = False


class TritonFailedError(RuntimeError):
    """Triton cannot compile or launch a kernel on this machine. The user has been told."""


def forward(*arguments: Any) -> Tensor:
    """The Triton backend's `forward`, or a `TritonFailedError`."""
    with _noting_failure():
        from aqt.ops.attention import triton_backend

        return triton_backend.forward(*arguments)


def backward(*arguments: Any) -> tuple[Tensor, ...]:
    """The Triton backend's `backward`, or a `TritonFailedError`."""
    with _noting_failure():
        from aqt.ops.attention import triton_backend

        return triton_backend.backward(*arguments)


@contextmanager
def _noting_failure() -> Iterator[None]:
    global triton_has_failed
    if triton_has_failed:  # Other layers' backward passes were recorded before the failure.
        raise TritonFailedError
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton passes on whatever its compilers and the driver raise.
        triton_has_failed = True
        warnings.warn(
            "Triton cannot run its kernel here, so deformable attention uses PyTorch's operators, which are slower. "
            f"Triton needs a C compiler, Python's headers and a GPU that it knows. {type(error).__name__}: {error}",
            stacklevel=1,
        )
        raise TritonFailedError from error
