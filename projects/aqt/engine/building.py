"""Builds the model that a config describes, on its device, and loads weights into it."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from omegaconf import DictConfig, OmegaConf

from aqt.adaptation.query import QueryBlock
from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import add_delivered_parts
from aqt.checkpoint.weights import apply_checkpoint, holds_detector
from aqt.config import to_lazy
from aqt.config.classes import set_classes, source_class_names
from aqt.config.keys import flatten, literal
from aqt.config.lazy import build
from aqt.config.validation import check_ranges, check_yaml, lazy_settings
from aqt.meta_arch import AdaptiveDetector
from aqt.runtime.errors import InputError
from aqt.runtime.feature_cache import FeatureCache, default_cache_folder
from aqt.runtime.hardware import checked_device, keep_freed_memory
from aqt.runtime.text_files import user_path


def as_tree(cfg: CfgNode | DictConfig) -> DictConfig:
    """Check a YAML config or a LazyConfig, and return it as a new LazyConfig tree that the caller may change."""
    if isinstance(cfg, CfgNode):
        check_yaml(cfg)
        tree = to_lazy(cfg)
    else:
        tree = deepcopy(cfg)
    check_ranges(tree)
    tree.train.output_dir = literal(str(user_path(tree.train.output_dir)))
    return tree


def build_model(tree: DictConfig) -> AdaptiveDetector:
    """Build the model of a LazyConfig tree on its device, with random weights."""
    device = checked_device(tree.train.device)
    if device.index is not None and comm.get_world_size() > 1:
        raise InputError(f"MODEL.DEVICE is {device}, but each process needs its own GPU. Use cuda.")
    if device.type == "cpu":
        keep_freed_memory()
    model = build(tree.model).to(device)
    model.detector.feature_cache = feature_cache(tree)
    model.detector.may_use_int8 = tree.train.precision == "auto"
    if tree.train.compile:
        compile_layers(model)
    return model


def feature_cache(tree: DictConfig) -> FeatureCache | None:
    """The cache that the config asks for. A GPU has none, since it computes features as fast as it could read them."""
    settings = tree.train
    if torch.device(settings.device).type != "cpu" or not settings.feature_cache_gb:
        return None
    folder = user_path(settings.feature_cache_dir) if settings.feature_cache_dir else default_cache_folder()
    return FeatureCache(folder, 1e9 * settings.feature_cache_gb)


def compile_layers(model: AdaptiveDetector, **options: Any) -> None:
    """Compile each repeated layer alone and for any size. One graph then serves all its copies and all images."""
    # Each adapter, and batches that are padded or not, single or not, training or not, need a graph of their own.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
    query_blocks = [module for module in model.adapters.modules() if isinstance(module, QueryBlock)]
    for module in (*model.detector.repeated_layers(), *query_blocks):
        module.compile(dynamic=True, **options)


def follows_its_weights(tree: DictConfig) -> bool:
    """Whether the tree's detector has settings that `take_settings_from` would replace."""
    return any(setting.from_weights and setting.name in tree.model.detector for setting in lazy_settings(tree))


def take_settings_from(checkpoint: dict[str, Any], tree: DictConfig) -> None:
    """Give the tree those settings that weights decide, such as a frozen backbone's shape. Call it before building."""
    saved = checkpoint.get("architecture", {}).get("detector", {})
    for setting in lazy_settings(tree):
        value = saved.get(setting.name)
        if setting.from_weights and setting.name in tree.model.detector and isinstance(value, int | float):
            tree.model.detector[setting.name] = value


def load_into(model: AdaptiveDetector, checkpoint: dict[str, Any], origin: str, tree: DictConfig) -> None:
    """Load a checkpoint into the model that `tree` describes. `origin` names the file in messages.

    Unlike `apply_checkpoint`, it also refuses settings, such as the number of heads, under which weights of the same
    shapes compute something else.
    """
    saved = flatten({"model": checkpoint.get("architecture", {})})
    apply_checkpoint(model, checkpoint, origin, list(tree.train.init_classes))
    for setting in lazy_settings(tree):
        if setting.must_match_weights and setting.lazy_key in saved:
            theirs = saved[setting.lazy_key]
            ours = OmegaConf.select(tree, setting.lazy_key, default=theirs)
            if ours != theirs:
                raise InputError(f"{origin} was trained with {setting.key} {theirs}, but here it is {ours}.")


def load_trained_model(tree: DictConfig, weights: str | Path) -> AdaptiveDetector:
    """The tree's model with a whole detector's weights. Its classes are the file's, if that names them."""
    if not weights:
        raise InputError("Set MODEL.WEIGHTS to a trained model.")
    checkpoint, stated = read_checkpoint(weights), list(tree.train.init_classes)
    if not holds_detector(checkpoint):
        raise InputError(f"{weights} holds no trained detector. Set MODEL.WEIGHTS to one.")
    set_classes(tree, checkpoint.get("class_names") or stated or source_class_names(tree))
    take_settings_from(checkpoint, tree)
    model = build_model(tree)
    load_into(model, checkpoint, str(weights), tree)
    add_delivered_parts(model, checkpoint, str(weights))
    return model.eval()
