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
    """Return the same values, with the sign of their gradient flipped in the backward pass."""
    return _Reversal.apply(tensor)
