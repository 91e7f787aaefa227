"""Folds frozen batch norms into their convolutions, and lists the statistics of those that are not frozen."""

from typing import Any

import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import Tensor, nn

from aqt.ops import conv2d


class FoldedConv2d(nn.Module):
    """A convolution and its frozen batch norm in one pass over the map, with the same parameters and keys."""

    scale: Tensor
    shift: Tensor

    def __init__(self, convolution: Conv2d) -> None:
        super().__init__()
        self.weight = convolution.weight
        self.norm = convolution.norm
        self.geometry = {name: getattr(convolution, name) for name in ("stride", "padding", "dilation", "groups")}
        self._read_norm()
        # A frozen norm changes only when weights are loaded.
        self.register_load_state_dict_post_hook(FoldedConv2d._read_norm)

    def _read_norm(self, *_: Any) -> None:
        scale = self.norm.weight * (self.norm.running_var + self.norm.eps).rsqrt()
        self.register_buffer("scale", scale, persistent=False)
        self.register_buffer("shift", self.norm.bias - self.norm.running_mean * scale, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        """Convolve and normalise maps [B, C, H, W]."""
        return conv2d(maps, self.weight * self.scale.view(-1, 1, 1, 1), self.shift, **self.geometry)


def fold_frozen_norms(module: nn.Module) -> None:
    """Replace each plain convolution with frozen batch norm inside `module` by a `FoldedConv2d`."""
    for name, child in module.named_children():
        has_frozen_norm = type(child) is Conv2d and isinstance(child.norm, FrozenBatchNorm2d)
        if has_frozen_norm and child.bias is None and child.activation is None:
            module.add_module(name, FoldedConv2d(child))
        else:
            fold_frozen_norms(child)


def running_statistics(model: nn.Module) -> list[Tensor]:
    """The running means and variances of the batch norms that are not frozen, which a forward pass changes."""
    statistics: list[Tensor] = []
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
            statistics.extend(filter(torch.is_floating_point, module.buffers()))
    return statistics
