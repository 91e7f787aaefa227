"""Convolution, with faster ways for a ResNet's cases on the CPU: 3x3 filters need a quarter of the products."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from aqt.ops.eager import runs_eagerly_on_cpu
from aqt.ops.winograd_layout import LANES

# On smaller maps, transforming the weights costs more than the products save.
MIN_CELLS = 384

Pair = tuple[int, int]


def conv2d(
    maps: Tensor, weight: Tensor, bias: Tensor, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Tensor:
    """`F.conv2d`: [B, C, H, W] to [B, O, H, W], with a weight of [O, C / groups, h, w]. Fastest channels-last."""
    if runs_eagerly_on_cpu(maps) and not torch.is_autocast_enabled("cpu"):
        if weight.shape[2:] == (1, 1) and padding == (0, 0) and stride != (1, 1):
            # With a stride, oneDNN's backward pass takes three times as long.
            maps, stride = (
                maps[:, :, :: stride[0], :: stride[1]].contiguous(memory_format=torch.channels_last),
                (1, 1),
            )
        elif (
            stride == padding == dilation == (1, 1)
            and maps.dtype == weight.dtype == bias.dtype == torch.float32
            and weight.shape == (len(bias), maps.shape[1], 3, 3)
            and weight.shape[0] % LANES == weight.shape[1] % LANES == 0
            and maps.numel() >= MIN_CELLS * maps.shape[1]
        ):
            return _Winograd.apply(maps, weight, bias)
        elif stride != (1, 1) and dilation == (1, 1) and groups == 1 and weight.requires_grad:
            return _Strided.apply(maps, weight, bias, stride, padding)
    return F.conv2d(maps, weight, bias, stride, padding, dilation, groups)


def _spectra(tensor: Tensor, kind: str) -> Tensor:
    from aqt.ops.winograd_kernel import to_spectra  # Numba is slow to import.

    return to_spectra(tensor.permute(0, 2, 3, 1).contiguous(), kind)


def _maps(spectra: Tensor, kind: str, shape: tuple[int, ...], bias: Tensor | None = None) -> Tensor:
    from aqt.ops.winograd_kernel import from_spectra

    batch, channels, height, width = shape
    # Detached, it is no view, which autograd would forbid changing in place.
    return from_spectra(spectra, kind, (batch, height, width, channels), bias).permute(0, 3, 1, 2).detach()


class _Winograd(torch.autograd.Function):
    """The convolution is 36 matrix products between spectra, and so is each of its gradients."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weight)  # Spectra are larger, and quick to make again.
        products = _spectra(maps, "input") @ _spectra(weight, "weight").transpose(1, 2)  # [36, tiles, O]
        return _maps(products, "output", (len(maps), len(weight), *maps.shape[2:]), bias.contiguous())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        spectra = _spectra(gradient, "output")  # [36, tiles, O]
        for_maps = for_weight = for_bias = None
        with torch.autocast("cpu", enabled=False):
            if ctx.needs_input_grad[0]:
                for_maps = _maps(spectra @ _spectra(weight, "weight"), "input", maps.shape)
            if ctx.needs_input_grad[1]:
                products = spectra.transpose(1, 2) @ _spectra(maps, "input")
                for_weight = _maps(products, "weight", weight.shape)
        if ctx.needs_input_grad[2]:
            for_bias = gradient.sum(dim=(0, 2, 3))
        return for_maps, for_weight, for_bias


class _Strided(torch.autograd.Function):
    """The weight's gradient as one matrix product over patches, which is several times as fast as oneDNN's."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, stride: Pair, padding: Pair) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(maps, weight, bias, stride, padding)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        wanted = ctx.needs_input_grad[0], False, ctx.needs_input_grad[2]
        for_maps, _, for_bias = torch.ops.aten.convolution_backward(
            gradient, maps, weight, [len(weight)], ctx.stride, ctx.padding, (1, 1), False, (0, 0), 1, wanted
        )
        patches = F.pad(maps, (ctx.padding[1],) * 2 + (ctx.padding[0],) * 2)
        for axis, side, step in zip((2, 3), weight.shape[2:], ctx.stride, strict=True):
            patches = patches.unfold(axis, side, step)
        rows = patches.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(0, 2)  # [cells, h * w * C]
        for_weight = gradient.permute(0, 2, 3, 1).flatten(0, 2).T @ rows
        return for_maps, for_weight.unflatten(1, (*weight.shape[2:], -1)).permute(0, 3, 1, 2), for_bias, None, None
