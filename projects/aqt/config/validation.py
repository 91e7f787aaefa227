"""Checks that a run can honour every setting of its config, so that none is silently ignored."""

import inspect
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from omegaconf import DictConfig, ListConfig, OmegaConf

from aqt.config.defaults import DETECTOR_NAME, declared_settings, default_config, detector_settings
from aqt.config.keys import flatten, unknown_key
from aqt.config.lazy import SECTIONS, is_backbone_key, to_lazy
from aqt.detectors.registry import registered_name
from aqt.runtime.errors import InputError
from aqt.runtime.settings import Range, Setting, settings_taken_by


def lazy_settings(tree: DictConfig) -> list[Setting]:
    """The declared settings that have a key in a LazyConfig, as the tree's detector declares them."""
    detector = registered_name(tree.model.detector.get("_target_"))
    return [setting for setting in declared_settings(detector).values() if setting.lazy_key]


def check_ranges(tree: DictConfig) -> None:
    """Refuse a value that its setting does not allow."""
    absent = object()
    for setting in lazy_settings(tree):
        value = OmegaConf.select(tree, setting.lazy_key, default=absent)
        if value is not absent:
            _check_allowed(value, setting, f"{setting.key} ({setting.lazy_key} in a LazyConfig)")


def _check_allowed(value: Any, setting: Setting, name: str) -> None:
    """Check a value or, if the setting is a list, each of its items."""
    is_list = isinstance(setting.default, list | tuple) and isinstance(value, list | tuple | ListConfig)
    for item in value if is_list else [value]:
        if isinstance(setting.allowed, Range) and item not in setting.allowed:
            raise InputError(f"{name} must be {setting.allowed}, not {item!r}.")
        if isinstance(setting.allowed, tuple) and item not in setting.allowed:
            raise InputError(f"{name} is {item!r}. Use one of: {', '.join(setting.allowed)}.")


def changed_keys(cfg: CfgNode) -> list[str]:
    """The keys whose values are not the defaults, and those that another project has added."""
    defaults = flatten(default_config())
    changed = []
    for key, value in flatten(cfg).items():
        if key not in defaults or value != defaults[key]:
            changed.append(key)
    return changed


def check_yaml(cfg: CfgNode) -> None:
    """Refuse values that their settings do not allow, and changes to keys that this run would ignore."""
    values, detector = flatten(cfg), cfg.MODEL.DETECTOR.NAME
    declared, known = declared_settings(detector), flatten(default_config())
    for key in changed_keys(cfg):
        if key in known and key not in declared and key != "MODEL.DEVICE" and not is_backbone_key(key):
            raise InputError(f"{key} is a Detectron2 key that aqt does not use. See docs/configuration.md.")
        if is_unused_by(detector, key):
            raise InputError(
                f"{key} is {values[key]!r}, but {detector} has no such setting. "
                f"If a _BASE_ sets it, start from another, or set it back to {known.get(key)!r}."
            )
    for key, setting in declared.items():
        if key in values:
            _check_value(values[key], setting)
    if cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING == "range" and len(cfg.INPUT.MIN_SIZE_TRAIN) != 2:
        raise InputError(f"INPUT.MIN_SIZE_TRAIN needs 2 numbers, not {list(cfg.INPUT.MIN_SIZE_TRAIN)}.")
    _check_sizes(values)
    if 1 in cfg.SOLVER.STEPS:
        raise InputError('SOLVER.STEPS holds 1, which could be the first step or the end. For no drop, use "[]".')


def is_unused_by(detector: str, key: str) -> bool:
    """Whether `key` is a detector's or a loss's setting that the detector named `detector` does not have."""
    is_detectors_key = key.startswith(("MODEL.DETECTOR.", "MODEL.LOSS.")) and key != DETECTOR_NAME
    return is_detectors_key and key not in detector_settings(detector)


def _check_value(value: Any, setting: Setting) -> None:
    if not setting.lazy_key:  # `check_ranges` has the others.
        _check_allowed(value, setting, setting.key)
    if setting.length and len(value) != setting.length:
        raise InputError(f"{setting.key} needs {setting.length} numbers, not {list(value)}.")


def _check_sizes(values: Mapping[str, Any]) -> None:
    """Check the sizes of resizes and crops, on which Detectron2 would fail only at the first image."""
    for key in ("INPUT.MIN_SIZE_TRAIN", "INPUT.CROP.MIN_SIZE_BEFORE", "MODEL.RESNETS.OUT_FEATURES"):
        if not values[key]:
            raise InputError(f"{key} needs at least one value.")
    for key, value in values.items():
        if key.startswith("INPUT.") and "_SIZE_" in key and not isinstance(value, str) and np.min(value) < 0:
            raise InputError(f"{key} cannot be negative, but it is {value}.")
    if values["INPUT.MIN_SIZE_TRAIN_SAMPLING"] == "range" and not operator.le(*values["INPUT.MIN_SIZE_TRAIN"]):
        raise InputError("INPUT.MIN_SIZE_TRAIN is a range, so its smaller size comes first.")
    if values["INPUT.CROP.ENABLED"]:
        _check_crop_size(values["INPUT.CROP.TYPE"], list(values["INPUT.CROP.SIZE"]))


def _check_crop_size(kind: str, size: list[float]) -> None:
    first, second = size
    if kind.startswith("relative"):
        wanted = "shares above 0 and at most 1"
        fits = 0 < first <= 1 and 0 < second <= 1
    else:
        wanted = "whole numbers of pixels"
        fits = isinstance(first, int) and isinstance(second, int) and min(size) > 0
    if kind == "absolute_range":
        wanted += ", the smaller first"
        fits = fits and first <= second
    if not fits:
        raise InputError(f"With INPUT.CROP.TYPE {kind}, INPUT.CROP.SIZE takes {wanted}, not {size}.")


def check_lazy(tree: DictConfig, origin: str) -> None:
    """Refuse misspelt keys, which assignment in a LazyConfig would create without complaint."""
    missing = [section for section in SECTIONS if section not in tree]
    if missing:
        raise InputError(f"{origin} must define {', '.join(missing)}.")
    reference = to_lazy(default_config())
    for section in ("train", "dataloader"):
        _check_names(tree[section], list(reference[section]), section, origin)
    missing = [f"train.{name}" for name in reference.train if name not in tree.train]
    if missing:
        raise InputError(
            f"{origin} must define {', '.join(missing)}. Import `train` from a packaged recipe, and edit it."
        )
    _check_arguments(tree, "", origin)


def _check_names(node: Mapping[Any, Any], known: list[str], prefix: str, origin: str) -> None:
    for name in node:
        if name != "_target_" and name not in known:
            raise unknown_key(f"{prefix}.{name}", [f"{prefix}.{other}" for other in known], origin)


def _check_arguments(node: Any, prefix: str, origin: str) -> None:
    """Check, recursively, that each lazy call passes only arguments that its target takes."""
    if isinstance(node, ListConfig):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):
        return
    target = node.get("_target_")
    if callable(target):
        parameters, settings = inspect.signature(target).parameters.values(), settings_taken_by(target)
        names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
        takes_any_name = len(names) < len(parameters) and not settings
        if not takes_any_name:
            setting_names = [setting.name for setting in settings]
            _check_names(node, names + setting_names, prefix, origin)
    for name, child in node.items():
        _check_arguments(child, f"{prefix}.{name}".lstrip("."), origin)
