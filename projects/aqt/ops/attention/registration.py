"""The kernels as PyTorch operators, so that autograd and torch.compile pass through them.

The operators take checked arguments, with the level shapes flattened to [H0, W0, H1, W1, ...]. A backend is
a module with `forward` and `backward`, which take contiguous tensors that are not empty.
"""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from aqt.ops.attention.gpu_backend import TritonFailedError
from aqt.ops.attention.reference import reference_attention

# Not torch.library.custom_op, whose first call spends seconds importing the compiler.
_LIBRARY = torch.library.Library("aqt", "FRAGMENT")
_ARGUMENTS = "Tensor value, SymInt[] level_sizes, Tensor locations, Tensor weights, str backend"
_LIBRARY.define(f"deformable_attention({_ARGUMENTS}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
_LIBRARY.define(
    f"deformable_attention_backward(Tensor grad_output, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
kernel_attention = torch.ops.aqt.deformable_attention.default
kernel_attention_backward = torch.ops.aqt.deformable_attention_backward.default


def _load(backend: str) -> ModuleType:
    """Imported on first use, as both compilers are slow to import."""
    return import_module(f".{backend}_backend", __package__)


def _empty_output(value: Tensor, level_sizes: Sequence[int], locations: Tensor, *_: Any) -> Tensor:
    batch, _tokens, heads, head_width = value.shape
    return value.new_empty(batch, locations.shape[1], heads * head_width)


def _empty_gradients(
    grad_output: Tensor,
    value: Tensor,
    level_sizes: Sequence[int],
    locations: Tensor,
    weights: Tensor,
    *_: Any,
) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in (value, locations, weights))


def _forward(value: Tensor, level_sizes: Sequence[int], locations: Tensor, weights: Tensor, backend: str) -> Tensor:
    if value.numel() == 0 or weights.numel() == 0:
        return _empty_output(value, level_sizes, locations).zero_()
    return _load(backend).forward(value.contiguous(), tuple(level_sizes), locations.contiguous(), weights.contiguous())


def _backward(
    grad_output: Tensor,
    value: Tensor,
    level_sizes: Sequence[int],
    locations: Tensor,
    weights: Tensor,
    backend: str,
) -> tuple[Tensor, ...]:
    if value.numel() == 0 or weights.numel() == 0:
        return tuple(g.zero_() for g in _empty_gradients(grad_output, value, level_sizes, locations, weights))
    return _load(backend).backward(
        grad_output.contiguous(),
        value.contiguous(),
        tuple(level_sizes),
        locations.contiguous(),
        weights.contiguous(),
    )


def _save_inputs(ctx: Any, inputs: tuple, output: Tensor) -> None:
    value, ctx.level_sizes, locations, weights, ctx.backend = inputs
    ctx.save_for_backward(value, locations, weights)


@torch.autograd.function.once_differentiable
def _differentiate(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    value, locations, weights = ctx.saved_tensors
    try:
        gradients = kernel_attention_backward(grad_output, value, ctx.level_sizes, locations, weights, ctx.backend)
    except TritonFailedError:
        gradients = _reference_gradients(grad_output, value, ctx.level_sizes, locations, weights)
    grad_value, grad_locations, grad_weights = gradients
    return grad_value, None, grad_locations, grad_weights, None


@torch.enable_grad()
def _reference_gradients(
    grad_output: Tensor, value: Tensor, level_sizes: Sequence[int], locations: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    level_shapes = list(zip(level_sizes[::2], level_sizes[1::2], strict=True))
    value, locations, weights = (tensor.detach().requires_grad_() for tensor in (value, locations, weights))
    output = reference_attention(value, level_shapes, locations, weights)
    return torch.autograd.grad(output, (value, locations, weights), grad_output)


_LIBRARY.impl(kernel_attention, _forward, "CompositeExplicitAutograd")
_LIBRARY.impl(kernel_attention_backward, _backward, "CompositeExplicitAutograd")
torch.library.register_fake(kernel_attention, _empty_output, lib=_LIBRARY)
torch.library.register_fake(kernel_attention_backward, _empty_gradients, lib=_LIBRARY)
torch.library.register_autograd(kernel_attention, _differentiate, setup_context=_save_inputs, lib=_LIBRARY)
