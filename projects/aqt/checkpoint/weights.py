"""Loads weights of any known layout into a model. If one tensor does not fit, none is loaded."""

import logging
import os
import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from aqt.checkpoint import layouts
from aqt.checkpoint.format import read_checkpoint
from aqt.checkpoint.structure import explain_damaged_checkpoint
from aqt.config.description import architecture_settings
from aqt.data.labelled import class_key
from aqt.detectors.backbones.resnet_conversion import from_resnet, is_resnet, resnet_settings
from aqt.detectors.registry import DETECTORS, registered_name
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_CLASSIFIER = re.compile(r"detector\.heads\.(\d+\.)?classifier\.")
_PROPOSAL_CLASSIFIER = "detector.queries.heads.classifier."
_LISTED_KEYS = 8  # An error names this many keys for each kind of problem.


def load_weights(model: Any, weights: str | os.PathLike, class_names: Sequence[str] = ()) -> None:
    """Load an aqt checkpoint, one of the AQT authors', a detector of transformers, or an ImageNet backbone.

    An adapter that only one side has is skipped. Any other key or shape that does not fit raises an
    `InputError` that names it, and leaves the model as it was.

    Args:
        weights: a file, or a model on the Hugging Face hub such as "timm/resnet50.tv_in1k". "" loads nothing.
        class_names: the order of the file's classes, if it is not the model's. A file that names them needs none.
    """
    if weights:
        apply_checkpoint(model, read_checkpoint(weights), os.fspath(weights), class_names)


def apply_checkpoint(model: Any, checkpoint: dict[str, Any], origin: str, class_names: Sequence[str] = ()) -> None:
    """Load a checkpoint that `read_checkpoint` returned into `model`, by the rules of `load_weights`.

    `origin` names the file in messages.
    """
    if holds_detector(checkpoint):
        _load_model(model, checkpoint, origin, list(checkpoint.get("class_names") or class_names))
    else:
        _load_backbone(model.detector, checkpoint["model"], origin)


def _load_model(model: Any, checkpoint: dict[str, Any], origin: str, saved_names: list[str]) -> None:
    given, expected = checkpoint["model"], model.state_dict()
    if layouts.is_release(given):
        with explain_damaged_checkpoint(origin):
            given = _without_unused_logit(layouts.from_release(given), model.detector.num_classes)
    given, expected = _comparable(given, expected, origin)
    _check_same_detector(checkpoint, model, origin)
    if saved_names:
        rows = _class_rows(saved_names, model, origin, any_classes=checkpoint.get("pretrained", False))
        given = _with_classes_reordered(given, model, rows, len(saved_names))
    _check_fit(given, expected, origin)
    model.class_names = model.class_names or saved_names
    model.load_state_dict(given, strict=False)
    logger.info("Loaded the model from %s", origin)


def _load_backbone(detector: Any, given: dict[str, Tensor], origin: str) -> None:
    if not hasattr(detector, "backbone"):
        raise InputError(f'{origin} holds a backbone, but this detector has none. Set MODEL.WEIGHTS to "".')
    expected = detector.backbone.state_dict()
    if is_resnet(given):  # The backbone may end before the ImageNet classifier's last stage.
        stages = {key.split(".")[0] for key in expected}
        given = {key: value for key, value in from_resnet(given).items() if key.split(".")[0] in stages}
    given, expected = _comparable(given, expected, origin)
    _check_fit(given, expected, origin)
    detector.backbone.load_state_dict(given, strict=False)
    logger.info("Loaded the backbone from %s", origin)


def _comparable(
    given: dict[str, Tensor], expected: dict[str, Tensor], origin: str
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Both state dicts without batch norm's step counters, and without the adapters that only one of them has."""
    one_sided = _adapters(given) ^ _adapters(expected)
    if one_sided:
        logger.info("Adapters not in both the model and %s, so not loaded: %s", origin, ", ".join(sorted(one_sided)))
    skipped = tuple(f"adapters.{name}." for name in one_sided)

    def kept(weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {key: weights[key] for key in weights if not key.startswith(skipped) and "num_batches_" not in key}

    return kept(given), kept(expected)


def holds_detector(checkpoint: dict[str, Any]) -> bool:
    """Whether the checkpoint holds a whole detector, and not only a backbone."""
    return layouts.holds_detector(checkpoint["model"])


def model_settings(checkpoint: dict[str, Any], origin: str) -> dict[str, Any]:
    """The YAML keys of the model that fits a checkpoint: a detector that describes itself, or an ImageNet ResNet."""
    try:
        if "architecture" in checkpoint:
            return architecture_settings(checkpoint["architecture"])
        if is_resnet(checkpoint["model"]):
            return resnet_settings(from_resnet(checkpoint["model"]))
    except (LookupError, TypeError, ValueError, AttributeError):  # another model, or a damaged description
        pass
    raise InputError(f"{origin} does not say which of aqt's models it fits. Use it in a recipe, with aqt train.")


def _adapters(weights: dict[str, Tensor]) -> set[str]:
    return {key.split(".")[1] for key in weights if key.startswith("adapters.")}


def _without_unused_logit(weights: dict[str, Tensor], num_classes: int) -> dict[str, Tensor]:
    """The authors number classes from 1, and logit 0 is no class. In proposals it is the objectness."""
    trimmed = dict(weights)
    for key, value in weights.items():
        if _CLASSIFIER.match(key) and len(value) == num_classes + 1:
            trimmed[key] = value[1:]
        elif key.startswith(_PROPOSAL_CLASSIFIER) and len(value) == num_classes + 1:
            trimmed[key] = value[:-1]
    return trimmed


def check_same_classes(saved_names: Sequence[str], names: Sequence[str], origin: str) -> None:
    """Raise an `InputError` unless the file `origin` and the model have the same classes, in any order."""
    if sorted(map(class_key, saved_names)) != sorted(map(class_key, names)):
        raise InputError(f"{origin} is for the classes {', '.join(saved_names)}, but the model has {', '.join(names)}.")


def _class_rows(saved_names: list[str], model: Any, origin: str, any_classes: bool) -> list[int | None]:
    """For each class of the model, its row in the file. With `any_classes`, one that the file lacks has None."""
    saved = list(map(class_key, saved_names))
    wanted = list(map(class_key, model.class_names)) or saved
    if not any_classes:
        check_same_classes(saved_names, model.class_names or saved_names, origin)
    if len(wanted) != model.detector.num_classes:
        names = ", ".join(saved_names)
        raise InputError(f"{origin} is for the classes {names}, but the model has {model.detector.num_classes}.")
    if wanted == saved:  # also where a name such as N/A stands twice
        return list(range(len(saved)))
    rows: list[int | None] = []
    untrained = []
    for name in model.class_names:
        if class_key(name) in saved:
            rows.append(saved.index(class_key(name)))
        else:
            rows.append(None)
            untrained.append(name)
    if untrained:
        logger.info("%s does not know these classes, which start untrained: %s", origin, ", ".join(untrained))
    return rows


def _check_same_detector(checkpoint: dict[str, Any], model: Any, origin: str) -> None:
    """Refuse another detector's weights by naming both detectors, which says more than a list of keys."""
    theirs = checkpoint.get("architecture", {}).get("detector", {}).get("_target_")
    if layouts.is_release(checkpoint["model"]):
        theirs = layouts.RELEASE_DETECTOR
    ours = registered_name(type(model.detector))
    if ours and theirs != ours and isinstance(theirs, str) and theirs in DETECTORS:
        recipe = DETECTORS[theirs].recipe
        advice = f"Start from one such as {recipe}." if recipe else f"Set MODEL.DETECTOR.NAME to {theirs}."
        raise InputError(f"{origin} holds a {theirs}, but the recipe builds a {ours}. {advice}")


def _with_classes_reordered(
    weights: dict[str, Tensor], model: Any, rows: list[int | None], saved_classes: int
) -> dict[str, Tensor]:
    if rows == list(range(saved_classes)):
        return weights
    detector_weights = {}
    for key, value in weights.items():
        if key.startswith("detector."):
            detector_weights[key.removeprefix("detector.")] = value
    reordered = model.detector.reorder_classes(detector_weights, rows, saved_classes)
    return weights | {f"detector.{key}": value for key, value in reordered.items()}


def _check_fit(given: dict[str, Tensor], expected: dict[str, Tensor], origin: str) -> None:
    missing, misshapen = [], []
    for key, value in expected.items():
        if key not in given:
            missing.append(key)
        elif given[key].shape != value.shape:
            misshapen.append(f"{key} ({list(given[key].shape)} in the file, {list(value.shape)} in the model)")
    unexpected = [key for key in given if key not in expected]
    problems = {"Missing from the file": missing, "Not in the model": unexpected, "Of another shape": misshapen}
    lines = []
    for problem, keys in problems.items():
        if len(keys) > _LISTED_KEYS:
            lines.append(f"  {problem}: {', '.join(keys[:_LISTED_KEYS])} and {len(keys) - _LISTED_KEYS} more")
        elif keys:
            lines.append(f"  {problem}: {', '.join(keys)}")
    if lines:
        raise InputError("\n".join([f"The weights in {origin} do not fit the model.", *lines]))
