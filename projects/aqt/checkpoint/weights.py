"""Loading weights of any known layout into a model, all of them or none."""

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
from aqt.detectors.registry import DETECTORS, registered_name
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_CLASSIFIER = re.compile(r"detector\.heads\.(\d+\.)?classifier\.")
_PROPOSAL_CLASSIFIER = "detector.queries.heads.classifier."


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
    """`load_weights`, for a checkpoint that has been read from `origin`."""
    given = checkpoint["model"]
    module = model
    if layouts.is_release(given):
        with explain_damaged_checkpoint(origin):
            given = _without_unused_logit(layouts.from_release(given), model.detector.num_classes)
    elif not holds_detector(checkpoint):
        if not hasattr(model.detector, "backbone"):
            raise InputError(f'{origin} holds a backbone, but this detector has none. Set MODEL.WEIGHTS to "".')
        module = model.detector.backbone
        given = _backbone_weights(given, module.state_dict())

    expected = module.state_dict()
    if one_sided := _adapters(given) ^ _adapters(expected):
        logger.info("Adapters not in both the model and %s, so not loaded: %s", origin, ", ".join(sorted(one_sided)))
    skipped = tuple(f"adapters.{name}." for name in one_sided)
    given, expected = (
        {key: value for key, value in side.items() if not key.startswith(skipped) and "num_batches_" not in key}
        for side in (given, expected)
    )
    saved_names = list(checkpoint.get("class_names") or class_names)
    if module is model:
        _check_same_detector(checkpoint, model, origin)
    if module is model and saved_names:
        rows = _class_rows(saved_names, model, origin, any_classes=checkpoint.get("pretrained", False))
        given = _with_classes_reordered(given, model, rows, len(saved_names))
    _check_fit(given, expected, origin)
    if module is model:
        model.class_names = model.class_names or saved_names
    module.load_state_dict(given, strict=False)
    logger.info("Loaded %s from %s", "the model" if module is model else "the backbone", origin)


def holds_detector(checkpoint: dict[str, Any]) -> bool:
    """Whether the checkpoint holds a whole detector, and not only a backbone."""
    return layouts.is_release(checkpoint["model"]) or any(key.startswith("detector.") for key in checkpoint["model"])


def model_settings(checkpoint: dict[str, Any], origin: str) -> dict[str, Any]:
    """The YAML keys of the model that fits a checkpoint: a detector that describes itself, or an ImageNet ResNet."""
    try:
        if "architecture" in checkpoint:
            return architecture_settings(checkpoint["architecture"])
        if layouts.is_resnet(checkpoint["model"]):
            return layouts.resnet_settings(layouts.from_resnet(checkpoint["model"]))
    except (LookupError, TypeError, ValueError, AttributeError):  # another model, or a damaged description
        pass
    raise InputError(f"{origin} does not say which of aqt's models it fits. Use it in a recipe, with aqt train.")


def _adapters(weights: dict[str, Tensor]) -> set[str]:
    return {key.split(".")[1] for key in weights if key.startswith("adapters.")}


def _backbone_weights(given: dict[str, Tensor], expected: dict[str, Tensor]) -> dict[str, Tensor]:
    if not layouts.is_resnet(given):
        return given
    # A backbone may end before the classifier's last stage.
    stages = {key.split(".")[0] for key in expected}
    return {key: value for key, value in layouts.from_resnet(given).items() if key.split(".")[0] in stages}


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
    saved = [class_key(name) for name in saved_names]
    wanted = [class_key(name) for name in model.class_names] or saved
    if not any_classes:
        check_same_classes(saved_names, model.class_names or saved_names, origin)
    if len(wanted) != model.detector.num_classes:
        names = ", ".join(saved_names)
        raise InputError(f"{origin} is for the classes {names}, but the model has {model.detector.num_classes}.")
    if wanted == saved:  # also where a name such as N/A stands twice
        return list(range(len(saved)))
    if new := [name for name in model.class_names if class_key(name) not in saved]:
        logger.info("%s does not know these classes, which start untrained: %s", origin, ", ".join(new))
    return [saved.index(name) if name in saved else None for name in wanted]


def _check_same_detector(checkpoint: dict[str, Any], model: Any, origin: str) -> None:
    """Name the detectors, which says more than a list of their keys."""
    theirs = checkpoint.get("architecture", {}).get("detector", {}).get("_target_")
    if layouts.is_release(checkpoint["model"]):
        theirs = "DeformableDETR"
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
    of_detector = {
        key.removeprefix("detector."): value for key, value in weights.items() if key.startswith("detector.")
    }
    reordered = model.detector.reorder_classes(of_detector, rows, saved_classes)
    return weights | {f"detector.{key}": value for key, value in reordered.items()}


def _check_fit(given: dict[str, Tensor], expected: dict[str, Tensor], origin: str) -> None:
    problems = {
        "Missing from the file": [key for key in expected if key not in given],
        "Not in the model": [key for key in given if key not in expected],
        "Of another shape": [
            f"{key} ({list(given[key].shape)} in the file, {list(value.shape)} in the model)"
            for key, value in expected.items()
            if key in given and given[key].shape != value.shape
        ],
    }
    lines = [
        f"  {problem}: {', '.join(keys[:8])}" + (f" and {len(keys) - 8} more" if len(keys) > 8 else "")
        for problem, keys in problems.items()
        if keys
    ]
    if lines:
        raise InputError("\n".join([f"The weights in {origin} do not fit the model.", *lines]))
