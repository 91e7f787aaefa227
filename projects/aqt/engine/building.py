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
from aqt.checkpoint.weights import apply_checkpoint, holds_detector
from aqt.config import to_lazy
from aqt.config.classes import set_classes, source_class_names
from aqt.config.keys import flatten, literal
from aqt.config.lazy import build
from aqt.config.validation import check_ranges, check_yaml, lazy_settings
from aqt.meta_arch import AdaptiveDetector
from aqt.runtime.errors import InputError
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
    if tree.train.compile:
        compile_layers(model)
    return model


def compile_layers(model: AdaptiveDetector, **options: Any) -> None:
    """Compile each repeated layer alone and for any size. One graph then serves all its copies and all images."""
    # Each adapter, and batches that are padded or not, single or not, training or not, need a graph of their own.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
    query_blocks = [module for module in model.adapters.modules() if isinstance(module, QueryBlock)]
    for module in (*model.detector.repeated_layers(), *query_blocks):
        module.compile(dynamic=True, **options)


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
    model = build_model(tree)
    load_into(model, checkpoint, str(weights), tree)
    return model.eval()
