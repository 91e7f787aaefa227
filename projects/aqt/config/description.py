"""Describes a model as plain data for a checkpoint, and rebuilds it from that data without running foreign code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from aqt.adaptation import InstanceAlignment, SpaceAlignment
from aqt.config.defaults import DETECTOR_NAME, declared_settings, default_config, detector_settings
from aqt.config.keys import flatten
from aqt.config.validation import is_unused_by
from aqt.data.transforms.augmentation import Mapper, ResizeByEdges, ResizeExactly, ResizeToFit, resize
from aqt.detectors import DETECTORS
from aqt.detectors.backbones.detectron2_backbones import registered_backbone
from aqt.meta_arch import AdaptiveDetector
from aqt.runtime.errors import InputError

_OWN_PARTS = (AdaptiveDetector, registered_backbone, Mapper, resize, ResizeByEdges, ResizeExactly, ResizeToFit)
_DRAWN_ALIGNMENTS = {
    "aqt.adaptation.alignment.SpaceAlignment": SpaceAlignment,
    "aqt.adaptation.alignment.InstanceAlignment": InstanceAlignment,
}
# These are a new run's to choose, whatever its first weights were trained with.
_CHOSEN_ANEW = ("MODEL.DETECTOR.NUM_CLASSES", "MODEL.DETECTOR.DROPOUT")


def _callable_parts() -> dict[str, Callable]:
    """The only callables that a checkpoint may name. Saved files hold these names and their arguments' names."""
    parts: dict[str, Callable] = dict(_DRAWN_ALIGNMENTS)
    for part in _OWN_PARTS:
        parts[part.__name__] = part
    for name, entry in DETECTORS.items():
        parts[name] = entry.detector
        if entry.loss:
            parts[entry.loss.__name__] = entry.loss
    return parts


def describe_model(tree: DictConfig) -> dict[str, Any]:
    """The classes, architecture and test-time preprocessing of a LazyConfig tree, in builtin types alone."""
    return {
        "class_names": list(tree.model.class_names),
        "architecture": _plain(tree.model),
        "preprocessing": _plain(tree.dataloader.test.mapper),
    }


def _plain(node: Any) -> Any:
    """Convert a LazyConfig node to builtin types, with each callable replaced by its name."""
    if node is None or type(node) in (bool, int, float, str):
        return node
    if isinstance(node, Mapping):
        return {str(key): _plain(value) for key, value in node.items()}
    if isinstance(node, Sequence):
        return list(map(_plain, node))
    for name, part in _callable_parts().items():
        if part is node:
            return name
    if hasattr(node, "__qualname__"):
        return f"{node.__module__}.{node.__qualname__}"
    return {"_target_": _plain(type(node))}


def architecture_settings(architecture: dict[str, Any]) -> dict[str, Any]:
    """The YAML keys of a described detector and its loss. Raises KeyError if a YAML recipe cannot build them."""
    name = architecture["detector"]["_target_"]
    loss, loss_name = DETECTORS[name].loss, (architecture["loss"] or {}).get("_target_")
    backbone = dict(architecture["detector"].get("backbone", {}))
    has_registered_loss = loss_name == (loss and loss.__name__)
    has_registered_backbone = backbone.pop("_target_", "registered_backbone") == "registered_backbone"
    if not (has_registered_loss and has_registered_backbone):
        raise KeyError(name)
    saved = flatten({"model": architecture})
    settings = {DETECTOR_NAME: name}
    for key, setting in declared_settings(name).items():
        if key in detector_settings(name) and key not in _CHOSEN_ANEW:
            settings[key] = saved.get(setting.lazy_key, setting.default)
        elif is_unused_by(name, key):  # The recipe may have set it for its own detector.
            settings[key] = setting.default
    settings["MODEL.PIXEL_MEAN"] = architecture["pixel_mean"]
    settings["MODEL.PIXEL_STD"] = architecture["pixel_std"]
    channel_alignment = architecture["adapters"].get("channel")
    if channel_alignment:  # No other adapter has a size of its own.
        settings["MODEL.ADAPTATION.POOLED_SIDE"] = channel_alignment["pooled_side"]
    known_keys = flatten(default_config())  # Detectron2's two builds have slightly different keys.
    for key, value in flatten({"MODEL": backbone}).items():
        if key in known_keys:
            settings[key] = value
    return settings


def rebuild(description: Any, origin: str) -> Any:
    """Build the object that an `architecture` or `preprocessing` entry of the checkpoint `origin` describes.

    Raises an `InputError` if the description names a callable that is neither aqt's own nor a registered detector's.
    """
    if isinstance(description, list):
        return [rebuild(item, origin) for item in description]
    if not isinstance(description, dict):
        return description
    target = description.get("_target_")
    if target is not None and target not in _callable_parts():
        raise InputError(
            f"{origin} was trained with {target}, which is not part of aqt, and a checkpoint cannot run code. "
            "If it is a detector of your own, import the module that registers it first. "
            "Or build the model from its recipe and use aqt.load_weights, or aqt train --eval-only."
        )
    arguments = {key: rebuild(value, origin) for key, value in description.items() if key != "_target_"}
    if target is None:
        return arguments
    try:
        return _callable_parts()[target](**arguments)
    except InputError as error:
        raise InputError(f"{origin} describes a model that cannot be built. {error}") from None
