"""Builds any backbone of Detectron2's registry from plain config values."""

from collections.abc import Mapping
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import Backbone, build_backbone
from omegaconf import OmegaConf

from aqt.runtime.errors import InputError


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
