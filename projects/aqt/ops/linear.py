"""A linear map that takes the faster of PyTorch's two CPU libraries.

In float32, `F.linear` calls MKL, which leaves AVX-512 unused on AMD's processors. oneDNN is twice as fast there.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from aqt.ops.eager import runs_eagerly_on_cpu

_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
# On fewer rows, the call costs more than it saves.
MIN_ROWS = 256


def linear(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`: [..., C] to [..., O], with a weight of [O, C] and a bias of [O]."""
    if not (_HAS_AVX512 and runs_eagerly_on_cpu(tokens)) or torch.is_autocast_enabled("cpu"):
        return F.linear(tokens, weight, bias)
    if tokens.dtype != torch.float32 or tokens.numel() < MIN_ROWS * tokens.shape[-1]:
        return F.linear(tokens, weight, bias)
    rows = _OneDnnLinear.apply(tokens.flatten(0, -2), weight, bias)
    return rows if tokens.ndim == 2 else rows.unflatten(0, tokens.shape[:-1])


class _OneDnnLinear(torch.autograd.Function):
    """For a matrix of rows [N, C]. PyTorch has this operator for its compiler, without a derivative."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows = for_weight = for_bias = None
        if ctx.needs_input_grad[0]:
            for_rows = _OneDnnLinear.apply(gradient, weight.T, None)
        if ctx.needs_input_grad[1]:
            # oneDNN is very slow on a weight that is neither a dense matrix nor the transpose of one.
            for_weight = _OneDnnLinear.apply(gradient.T, rows.contiguous().T, None)
        if ctx.needs_input_grad[2]:
            for_bias = gradient.sum(dim=0)
        return for_rows, for_weight, for_bias
