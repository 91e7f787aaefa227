"""The public function: checks its arguments and picks a backend."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor

from aqt.ops.attention import gpu_backend
from aqt.ops.attention.reference import reference_attention
from aqt.ops.attention.registration import kernel_attention

Backend = Literal["reference", "numba", "triton"]

_BACKENDS = get_args(Backend)


def deformable_attention(
    value: Tensor,
    level_shapes: Sequence[tuple[int, int]],
    locations: Tensor,
    weights: Tensor,
    *,
    backend: Backend | None = None,
) -> Tensor:
    """Sum, for each query and head, weighted bilinear samples of a feature pyramid.

    Sampling is that of `grid_sample` with zero padding and `align_corners=False`. A location that is
    infinite or NaN counts as outside the map: it adds nothing, and it and its weight get a zero gradient.
    Everything is computed in float32, or in float64 for a float64 `value`, whatever autocast says.
    The kernels have first derivatives only. Numba's results are the same for any number of threads;
    Triton sums the gradient of `value` in no fixed order.

    Args:
        value: [B, tokens, heads, D], the levels one after another, each in row-major order.
        level_shapes: each level's (H, W).
        locations: [B, Q, heads, levels, points, 2], as (x, y); a map spans 0 to 1.
        weights: [B, Q, heads, levels, points].
        backend: by default Numba on the CPU, Triton on CUDA where it can run, and the reference
            elsewhere. Tracing and ONNX export always record the reference.

    Returns:
        [B, Q, heads * D] in the dtype of `value`.
    """
    if backend is not None and backend not in _BACKENDS:
        raise ValueError(f"backend must be one of {_BACKENDS}, got {backend!r}")
    if not torch.jit.is_tracing():  # A trace turns sizes into tensors, and warns at each comparison.
        _check_arguments(value, level_shapes, locations, weights)
    precision = torch.promote_types(value.dtype, torch.float32)
    locations, weights = locations.to(precision), weights.to(precision)

    chosen = backend or _default_backend(value.device)
    if chosen == "reference" or torch.jit.is_tracing() or torch.onnx.is_in_onnx_export():
        return reference_attention(value, level_shapes, locations, weights)
    level_sizes = [size for shape in level_shapes for size in shape]
    # Copied here and not only in the operator, so that the backward pass finds the copies.
    value, locations, weights = value.contiguous(), locations.contiguous(), weights.contiguous()
    try:
        return kernel_attention(value, level_sizes, locations, weights, chosen)
    except gpu_backend.TritonFailedError:
        return reference_attention(value, level_shapes, locations, weights)


def _default_backend(device: torch.device) -> str:
    if device.type == "cpu":
        return "numba"
    return "gpu" if device.type == "cuda" and not gpu_backend.triton_has_failed else "reference"


def _check_arguments(
    value: Tensor, level_shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor
) -> None:
    """The kernels trust these facts when they compute addresses."""
    if isinstance(level_shapes, Tensor):
        raise TypeError("level_shapes must be a sequence of (H, W) ints, not a tensor: use .tolist()")
    if not level_shapes or any(len(shape) != 2 or shape[0] < 1 or shape[1] < 1 for shape in level_shapes):
        raise ValueError(f"level_shapes must hold one or more positive (H, W) pairs, got {level_shapes}")
    if value.ndim != 4:
        raise ValueError(f"value must be [B, tokens, heads, D], got {list(value.shape)}")
    batch, tokens, heads, _ = value.shape
    cells = sum([height * width for height, width in level_shapes])
    if tokens != cells:
        raise ValueError(f"value has {tokens} tokens, but level_shapes {level_shapes} cover {cells}")
    levels = len(level_shapes)
    if locations.ndim != 6 or [locations.shape[i] for i in (0, 2, 3, 5)] != [batch, heads, levels, 2]:
        raise ValueError(
            f"locations must be [B={batch}, Q, heads={heads}, levels={levels}, points, 2], got {list(locations.shape)}"
        )
    if weights.shape != locations.shape[:-1]:
        raise ValueError(f"weights must be {list(locations.shape[:-1])}, got {list(weights.shape)}")
    if tokens >= 2**24:
        raise ValueError(f"value has {tokens} tokens; float32 tells only 2**24 cells apart")
    if not value.device == locations.device == weights.device:
        raise ValueError(
            "value, locations and weights must be on one device, "
            f"got {value.device}, {locations.device} and {weights.device}"
        )
    if not value.is_floating_point():
        raise TypeError(f"value must be floating point, got {value.dtype}")
