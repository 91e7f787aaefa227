"""What a checkpoint says of its model, and building the model from that without running foreign code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from aqt.adaptation import InstanceAlignment, SpaceAlignment
from aqt.config.defaults import DEFAULTS, default_config
from aqt.config.keys import flatten
from aqt.config.lazy import DETECTORS
from aqt.data.transforms.augmentation import Mapper, ResizeByEdges, ResizeExactly, ResizeToFit, resize
from aqt.detectors import DETR, DeformableDETR
from aqt.losses import SetLoss, SoftmaxSetLoss
from aqt.meta_arch import AdaptiveDetector, registered_backbone
from aqt.runtime.errors import InputError

# All that a checkpoint can call. Saved files hold these names and their arguments' names: keep both.
_PARTS: dict[str, Callable] = {
    "AdaptiveDetector": AdaptiveDetector,
    "DeformableDETR": DeformableDETR,
    "DETR": DETR,
    "registered_backbone": registered_backbone,
    "SetLoss": SetLoss,
    "SoftmaxSetLoss": SoftmaxSetLoss,
    "Mapper": Mapper,
    "resize": resize,
    "ResizeByEdges": ResizeByEdges,
    "ResizeExactly": ResizeExactly,
    "ResizeToFit": ResizeToFit,
    "aqt.adaptation.alignment.SpaceAlignment": SpaceAlignment,
    "aqt.adaptation.alignment.InstanceAlignment": InstanceAlignment,
}


def describe(tree: DictConfig) -> dict[str, Any]:
    """The classes, architecture and test-time preprocessing of a LazyConfig tree, in builtin types alone."""
    return {
        "class_names": list(tree.model.class_names),
        "architecture": _plain(tree.model),
        "preprocessing": _plain(tree.dataloader.test.mapper),
    }


def _plain(node: Any) -> Any:
    if node is None or type(node) in (bool, int, float, str):
        return node
    if isinstance(node, Mapping):
        return {str(key): _plain(value) for key, value in node.items()}
    if isinstance(node, Sequence):
        return [_plain(value) for value in node]
    if name := next((name for name, part in _PARTS.items() if part is node), None):
        return name
    if hasattr(node, "__qualname__"):
        return f"{node.__module__}.{node.__qualname__}"
    return {"_target_": _plain(type(node))}


def settings_of(architecture: dict[str, Any]) -> dict[str, Any]:
    """The YAML keys of a described detector and its loss. Raises KeyError if a YAML recipe cannot build them."""
    detector, loss = dict(architecture["detector"]), dict(architecture["loss"])
    backbone, name = dict(detector.pop("backbone")), detector.pop("_target_")
    if (_PARTS[backbone.pop("_target_")], _PARTS[loss.pop("_target_")]) != (registered_backbone, DETECTORS[name][1]):
        raise KeyError(name)
    del detector["num_classes"], detector["dropout"]  # These are the new run's to choose.
    settings = {key: value for key, value in DEFAULTS.items() if key.startswith(("MODEL.DETECTOR.", "MODEL.LOSS."))}
    del settings["MODEL.DETECTOR.DROPOUT"]
    for section, arguments in (("DETECTOR", detector | {"name": name}), ("LOSS", loss)):
        settings |= {f"MODEL.{section}.{key.upper()}": value for key, value in arguments.items()}
    pixels = {f"MODEL.PIXEL_{kind.upper()}": architecture[f"pixel_{kind}"] for kind in ("mean", "std")}
    if channel := architecture["adapters"].get("channel"):  # The only size that an adapter has of its own.
        settings["MODEL.ADAPTATION.POOLED_SIDE"] = channel["pooled_side"]
    # Detectron2's two builds have slightly different keys.
    known = flatten(default_config())
    return settings | pixels | {key: value for key, value in flatten({"MODEL": backbone}).items() if key in known}


def rebuild(description: Any, origin: str) -> Any:
    """Build what `describe` described, in the checkpoint `origin`."""
    if isinstance(description, list):
        return [rebuild(item, origin) for item in description]
    if not isinstance(description, dict):
        return description
    target = description.get("_target_")
    if target is not None and target not in _PARTS:
        raise InputError(
            f"{origin} was trained with {target}, which is not part of aqt, and a checkpoint cannot run code. "
            "Build the model from its recipe and use aqt.load_weights, or aqt train --eval-only."
        )
    arguments = {key: rebuild(value, origin) for key, value in description.items() if key != "_target_"}
    try:
        return arguments if target is None else _PARTS[target](**arguments)
    except InputError as error:
        raise InputError(f"{origin} describes a model that cannot be built. {error}") from None
