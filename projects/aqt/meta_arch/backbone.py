"""Detectron2's backbones, with frozen batch norm folded into the convolutions."""

from collections.abc import Mapping
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from detectron2.modeling import Backbone, build_backbone
from omegaconf import OmegaConf
from torch import Tensor, nn

from aqt.ops import conv2d
from aqt.runtime.errors import InputError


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
    """Those of batch norms that are not frozen. A forward pass changes them."""
    norms = (module for module in model.modules() if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm))
    return [buffer for norm in norms for buffer in norm.buffers() if buffer.is_floating_point()]


def _plain(value: Any) -> Any:
    return OmegaConf.to_object(value) if OmegaConf.is_config(value) else value


def registered_backbone(**model_keys: Mapping[str, Any]) -> Backbone:
    """Build a backbone of Detectron2's registry from sections of its config, such as `BACKBONE` and `RESNETS`."""
    # A checkpoint's plain values must not pass through OmegaConf, where `${oc.env:...}` reads the environment.
    sections = {name: {key: _plain(value) for key, value in keys.items()} for name, keys in model_keys.items()}
    cfg = get_cfg()
    cfg.MODEL.set_new_allowed(True)
    cfg.MODEL.merge_from_other_cfg(CfgNode(sections))
    try:
        return build_backbone(cfg)
    except (AssertionError, KeyError) as error:  # Detectron2's ways of refusing a setting
        raise InputError(
            f"Detectron2 cannot build a backbone with these MODEL.BACKBONE and MODEL.RESNETS keys: {error}"
        ) from None
