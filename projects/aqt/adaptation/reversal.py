"""Gradient reversal (Ganin and Lempitsky, ICML 2015)."""

from typing import Any

import torch
from torch import Tensor


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return -gradient


def reverse(tensor: Tensor) -> Tensor:
    """The same values, with the gradient's sign flipped on the way back."""
    return _Reversal.apply(tensor)
