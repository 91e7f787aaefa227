"""Checks that a config's settings are all honoured."""

import inspect
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from omegaconf import DictConfig, ListConfig, OmegaConf

from aqt.config.defaults import DEFAULTS, default_config
from aqt.config.keys import flatten, unknown_key
from aqt.config.lazy import SECTIONS, is_backbone_key, to_lazy
from aqt.runtime.errors import InputError

_COUNT, _AMOUNT, _SHARE, _CHANCE = (1, math.inf), (0, math.inf), (0, 1), (0, math.nextafter(1, 2))
_DETECTOR_COUNTS = ("width", "heads", "encoder_layers", "decoder_layers", "ffn_width", "levels", "points", "queries")
# LazyConfig key: YAML key, and the least value and the first one that is too large.
_RANGES = {
    **{f"model.detector.{name}": (f"MODEL.DETECTOR.{name.upper()}", _COUNT) for name in _DETECTOR_COUNTS},
    **{
        f"model.adapters.{name}.weight": (f"MODEL.ADAPTATION.{name.upper()}_WEIGHT", _AMOUNT)
        for name in ("space", "channel", "instance", "backbone")
    },
    "model.detector.dropout": ("MODEL.DETECTOR.DROPOUT", _SHARE),
    "model.detector.num_classes": ("MODEL.DETECTOR.NUM_CLASSES", _AMOUNT),
    "model.adapters.channel.pooled_side": ("MODEL.ADAPTATION.POOLED_SIDE", _COUNT),
    "model.detections_per_image": ("TEST.DETECTIONS_PER_IMAGE", _COUNT),
    "model.pseudo_label_weight": ("MODEL.TEACHER.LABEL_WEIGHT", _AMOUNT),
    "train.teacher.average_span": ("MODEL.TEACHER.AVERAGE_SPAN", _SHARE),
    "train.teacher.precision": ("MODEL.TEACHER.PRECISION", _SHARE),
    "train.teacher.doubt_precision": ("MODEL.TEACHER.DOUBT_PRECISION", _SHARE),
    "train.teacher.max_labels": ("MODEL.TEACHER.MAX_LABELS", _AMOUNT),
    "train.views_start": ("INPUT.STRONG.START", _AMOUNT),
    "train.views.restyle": ("INPUT.STRONG.RESTYLE", _CHANCE),
    "train.views.colour": ("INPUT.STRONG.COLOUR", _CHANCE),
    "train.views.mask": ("INPUT.STRONG.MASK", _SHARE),
    "dataloader.train.total_batch_size": ("SOLVER.IMS_PER_BATCH", _COUNT),
    "dataloader.train.workers": ("DATALOADER.NUM_WORKERS", _AMOUNT),
    "optimizer.lr": ("SOLVER.BASE_LR", _AMOUNT),
    "optimizer.weight_decay": ("SOLVER.WEIGHT_DECAY", _AMOUNT),
    "train.seed": ("SEED", (-1, 2**32)),
    "train.max_iter": ("SOLVER.MAX_ITER", _COUNT),
    "train.burn_in": ("SOLVER.BURN_IN", _AMOUNT),
    "train.images_per_pass": ("SOLVER.IMS_PER_PASS", _AMOUNT),
    "train.clip_norm": ("SOLVER.CLIP_GRADIENTS.CLIP_VALUE", _AMOUNT),
    "train.checkpoint_period": ("SOLVER.CHECKPOINT_PERIOD", _AMOUNT),
    "train.checkpoints_to_keep": ("SOLVER.CHECKPOINTS_TO_KEEP", _AMOUNT),
}

_CHOICES = {
    "INPUT.RANDOM_FLIP": ("horizontal", "vertical", "none"),
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ("choice", "range"),
    "INPUT.CROP.TYPE": ("absolute", "absolute_range", "relative", "relative_range"),
}


def check_ranges(tree: DictConfig) -> None:
    for key, (yaml_key, (least, limit)) in _RANGES.items():
        value = OmegaConf.select(tree, key, default=least)
        if not (isinstance(value, int | float) and least <= value < limit):
            below = {math.inf: "", _CHANCE[1]: " and at most 1"}.get(limit, f" and below {limit}")
            raise InputError(f"{yaml_key} ({key} in a LazyConfig) must be {least} or more{below}, not {value!r}.")


def changed_keys(cfg: CfgNode) -> list[str]:
    defaults = flatten(default_config())
    return [key for key, value in flatten(cfg).items() if key not in defaults or value != defaults[key]]


def check_yaml(cfg: CfgNode) -> None:
    """Refuse changes to those of Detectron2's keys that aqt's trainer would ignore."""
    known = flatten(default_config())
    for key in changed_keys(cfg):
        if key in known and key not in DEFAULTS and key != "MODEL.DEVICE" and not is_backbone_key(key):
            raise InputError(f"{key} is a Detectron2 key that aqt does not use. See docs/configuration.md.")
    values, model = flatten(cfg), to_lazy(cfg).model
    for key in changed_keys(cfg):
        section, _, name = key.lower().removeprefix("model.").partition(".")
        if section in ("detector", "loss") and name not in (*model[section], "name"):
            raise InputError(f"{key} is {values[key]!r}, but {cfg.MODEL.DETECTOR.NAME} has no such setting.")
    for key, choices in _CHOICES.items():
        if values[key] not in choices:
            raise InputError(f"{key} is {values[key]!r}. Use one of: {', '.join(choices)}.")
    lengths = {"MODEL.PIXEL_MEAN": 3, "MODEL.PIXEL_STD": 3, "INPUT.CROP.SIZE": 2}
    if cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING == "range":
        lengths["INPUT.MIN_SIZE_TRAIN"] = 2
    for key, length in lengths.items():
        if len(values[key]) != length:
            raise InputError(f"{key} needs {length} numbers, not {list(values[key])}.")
    _check_sizes(values)
    if 1 in cfg.SOLVER.STEPS:
        raise InputError('SOLVER.STEPS holds 1, which could be the first step or the end. For no drop, use "[]".')
    if cfg.MODEL.META_ARCHITECTURE != "AQT":
        raise InputError("A YAML recipe builds the meta-architecture AQT. For another, edit `model` in a LazyConfig.")


def _check_sizes(values: Mapping[str, Any]) -> None:
    """Detectron2's augmentations would fail only when an image comes."""
    for key in ("INPUT.MIN_SIZE_TRAIN", "INPUT.CROP.MIN_SIZE_BEFORE", "MODEL.RESNETS.OUT_FEATURES"):
        if not values[key]:
            raise InputError(f"{key} needs at least one value.")
    for key, value in values.items():
        if key.startswith("INPUT.") and "_SIZE_" in key and key not in _CHOICES and np.min(value) < 0:
            raise InputError(f"{key} cannot be negative, but it is {value}.")
    if values["INPUT.MIN_SIZE_TRAIN_SAMPLING"] == "range" and not operator.le(*values["INPUT.MIN_SIZE_TRAIN"]):
        raise InputError("INPUT.MIN_SIZE_TRAIN is a range, so its smaller size comes first.")
    kind, size = values["INPUT.CROP.TYPE"], list(values["INPUT.CROP.SIZE"])
    if kind.startswith("relative"):
        fits, wanted = all(0 < side <= 1 for side in size), "shares above 0 and at most 1"
    else:
        fits, wanted = all(isinstance(side, int) and side > 0 for side in size), "whole numbers of pixels"
    if kind == "absolute_range":
        fits, wanted = fits and size[0] <= size[1], f"{wanted}, the smaller first"
    if values["INPUT.CROP.ENABLED"] and not fits:
        raise InputError(f"With INPUT.CROP.TYPE {kind}, INPUT.CROP.SIZE takes {wanted}, not {size}.")


def check_lazy(tree: DictConfig, origin: str) -> None:
    """Refuse misspelt keys, which assignment in a LazyConfig would create without complaint."""
    if missing := [section for section in SECTIONS if section not in tree]:
        raise InputError(f"{origin} must define {', '.join(missing)}.")
    reference = to_lazy(default_config())
    for section in ("train", "dataloader"):
        _check_names(tree[section], list(reference[section]), section, origin)
    _check_arguments(tree, "", origin)


def _check_names(node: Mapping[Any, Any], known: list[str], prefix: str, origin: str) -> None:
    for name in node:
        if name != "_target_" and name not in known:
            raise unknown_key(f"{prefix}.{name}", [f"{prefix}.{other}" for other in known], origin)


def _check_arguments(node: Any, prefix: str, origin: str) -> None:
    if isinstance(node, ListConfig):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):
        return
    if callable(target := node.get("_target_")):
        parameters = inspect.signature(target).parameters
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
            _check_names(node, list(parameters), prefix, origin)
    for name, child in node.items():
        _check_arguments(child, f"{prefix}.{name}".lstrip("."), origin)
