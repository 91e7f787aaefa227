"""Launches the GPU kernels."""

import torch
import triton
from torch import Tensor

from aqt.ops.attention.triton_kernel import backward_kernel, encode_sizes, forward_kernel

# Gives each thread of four warps one 16-byte access a corner.
TILE_BYTES = 4 * 32 * 16


def forward(value: Tensor, level_sizes: tuple[int, ...], locations: Tensor, weights: Tensor) -> Tensor:
    """The attention's output. `deformable_attention` states the shapes."""
    output = value.new_empty(*weights.shape[:2], value.shape[2] * value.shape[3])
    _launch(forward_kernel, level_sizes, value, locations, weights, output)
    return output


def backward(
    grad_output: Tensor, value: Tensor, level_sizes: tuple[int, ...], locations: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `value`, `locations` and `weights`."""
    grad_value = weights.new_zeros(value.shape)  # Half precision would lose small terms of the sum.
    grad_locations, grad_weights = torch.empty_like(locations), torch.empty_like(weights)
    gradients = grad_output, grad_value, grad_locations, grad_weights
    _launch(backward_kernel, level_sizes, value, locations, weights, *gradients)
    return grad_value.to(value.dtype), grad_locations, grad_weights


def _launch(
    kernel: triton.JITFunction,
    level_sizes: tuple[int, ...],
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    *others: Tensor,
) -> None:
    if not value.is_cuda and isinstance(kernel, triton.JITFunction):  # The interpreter takes any device.
        raise ValueError(f"the triton backend needs tensors on a GPU, got {value.device}")
    batch, tokens, heads, width = value.shape
    _, queries, _, levels, points = weights.shape
    block_width = triton.next_power_of_2(width)
    widest = (value if kernel is forward_kernel else weights).element_size()  # Gradients are never half.
    block_queries = min(max(TILE_BYTES // (block_width * widest), 1), 64)
    programs = batch * triton.cdiv(queries, block_queries) * heads
    with torch.cuda.device_of(value):
        kernel[(programs,)](
            value,
            locations,
            weights,
            *others,
            encode_sizes(level_sizes),
            tokens,
            queries,
            HEADS=heads,
            WIDTH=width,
            LEVELS=levels,
            POINTS=points,
            BLOCK_QUERIES=block_queries,
            BLOCK_WIDTH=block_width,
            enable_fp_fusion=True,  # Triton 3.10 no longer fuses products and sums unless asked.
        )
