"""Launches the CPU kernel."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from aqt.ops.attention.numba_kernel import JOB, compile_kernel
from aqt.ops.threads import run_on_threads

# From this many samples a token, it pays to copy each head's values together first. Left interleaved with
# the other heads, they fall into a fraction of the cache's sets.
PACKING_THRESHOLD = 1


def forward(value: Tensor, level_sizes: tuple[int, ...], locations: Tensor, weights: Tensor) -> Tensor:
    """The attention's output. `deformable_attention` states the shapes."""
    output = weights.new_empty(*weights.shape[:2], value.shape[2] * value.shape[3])
    _launch(level_sizes, value=value.to(weights.dtype), locations=locations, weights=weights, output=output)
    return output.to(value.dtype)


def backward(
    grad_output: Tensor, value: Tensor, level_sizes: tuple[int, ...], locations: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `value`, `locations` and `weights`."""
    grad_value = weights.new_empty(value.shape) if _packs(value, weights) else weights.new_zeros(value.shape)
    grad_locations, grad_weights = torch.empty_like(locations), torch.empty_like(weights)
    _launch(
        level_sizes,
        value=value.to(weights.dtype),
        locations=locations,
        weights=weights,
        output=grad_output.to(weights.dtype),
        grad_value=grad_value,
        grad_locations=grad_locations,
        grad_weights=grad_weights,
    )
    return grad_value.to(value.dtype), grad_locations, grad_weights


def _packs(value: Tensor, weights: Tensor) -> bool:
    return weights.numel() >= PACKING_THRESHOLD * value.shape[:3].numel()


def _launch(level_sizes: tuple[int, ...], **tensors: Tensor) -> None:
    """`tensors` are named as the fields of `JOB`."""
    value, weights = tensors["value"], tensors["weights"]
    if value.device.type != "cpu":
        raise ValueError(f"the numba backend needs tensors on the CPU, got {value.device}")
    batch, tokens, heads, width = value.shape
    _, queries, _, levels, points = weights.shape
    is_backward = "grad_value" in tensors
    precision = str(weights.dtype).removeprefix("torch.")
    threads = min(torch.get_num_threads(), batch * heads)
    if _packs(value, weights):
        tensors["scratch"] = weights.new_empty(threads, 1 + is_backward, tokens, width)

    sizes, starts = _sample_levels(level_sizes, points, precision)
    counters = np.zeros(2, np.int64)
    fields = {name: tensor.data_ptr() for name, tensor in tensors.items()}
    fields.update(batch=batch, tokens=tokens, queries=queries, heads=heads)
    fields.update(level_sizes=sizes.ctypes.data, level_starts=starts.ctypes.data, counters=counters.ctypes.data)
    job = np.array(tuple(fields.get(name, 0) for name in JOB.names or ()), JOB)
    kernel = compile_kernel(precision, width, levels * points, is_backward)
    run_on_threads(kernel.address, job.ctypes.data, threads)


@lru_cache(maxsize=64)
def _sample_levels(level_sizes: tuple[int, ...], points: int, precision: str) -> tuple[np.ndarray, np.ndarray]:
    """Of each sample's level: the height and width [2, samples], and the first token [samples]."""
    sizes = np.reshape(level_sizes, (-1, 2)).T
    areas = sizes.prod(0)
    starts = areas.cumsum() - areas
    return sizes.repeat(points, 1).astype(precision, order="C"), starts.repeat(points).astype(np.int32)
