"""Dropout without its rescaling, which callers fold into a neighbouring operation.

On the CPU, PyTorch draws a mask one number at a time and stores it as floats. Here a mask is a hash of
one seed and each element's index, so it is quick to make and is never stored.
"""

from typing import Any

import torch
from torch import Tensor

from aqt.ops.eager import runs_eagerly_on_cpu


def drop(tensor: Tensor, probability: float) -> Tensor:
    """Zero each element with the given probability. The rest are not scaled."""
    if runs_eagerly_on_cpu(tensor):
        return _Drop.apply(tensor, probability, _new_seed())
    return tensor * (torch.rand_like(tensor, dtype=torch.float32) >= probability)


def drop_then_relu_(tensor: Tensor, probability: float) -> Tensor:
    """`relu(drop(tensor))`. It may overwrite `tensor`, which nothing else may need."""
    if not (runs_eagerly_on_cpu(tensor) and tensor.is_contiguous()):
        return drop(tensor, probability).relu_()
    # Autograd need not know: where the ReLU's output is zero, it passes no gradient.
    _copy_and_drop(tensor, tensor, probability, _new_seed())
    return tensor.relu_()


def _new_seed() -> int:
    return int(torch.randint(2**62, ()))


def _copy_and_drop(source: Tensor, destination: Tensor, probability: float, seed: int) -> Tensor:
    from aqt.ops.dropout_kernel import copy_and_drop  # Numba is slow to import.

    copy_and_drop(source, destination, probability, seed)
    return destination


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, probability: float, seed: int) -> Tensor:
        ctx.mask = probability, seed
        return _copy_and_drop(tensor.contiguous(), tensor.new_empty(tensor.shape), probability, seed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Drop.apply(gradient, *ctx.mask), None, None
