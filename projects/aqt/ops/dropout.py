"""Dropout that leaves its rescaling to the caller, who folds it into a neighbouring operation.

Each function returns a tensor and the factor that is still to be applied to it. On the CPU, PyTorch draws
a mask one number at a time and stores it as floats. Here a mask is a hash of one seed and each element's
index, so it is quick to make and is never stored. Other devices use PyTorch's fused kernel.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from aqt.ops.eager import runs_eagerly_on_cpu


def drop(tensor: Tensor, probability: float) -> tuple[Tensor, float]:
    """Zero each element with the given probability."""
    if not probability:
        return tensor, 1
    if not runs_eagerly_on_cpu(tensor):
        return F.dropout(tensor, probability), 1
    return _Drop.apply(tensor, probability, _new_seed()), 1 / (1 - probability)


def drop_then_relu_(tensor: Tensor, probability: float) -> tuple[Tensor, float]:
    """`relu(drop(tensor))`. It may overwrite `tensor`, which nothing else may need."""
    if not (probability and runs_eagerly_on_cpu(tensor) and tensor.is_contiguous()):
        tensor, factor = drop(tensor, probability)
        return tensor.relu_(), factor
    # Autograd need not know: where the ReLU's output is zero, it passes no gradient.
    return _copy_and_drop(tensor, tensor, probability, _new_seed()).relu_(), 1 / (1 - probability)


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
