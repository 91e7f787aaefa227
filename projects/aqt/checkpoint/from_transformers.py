"""Turns a detector that transformers saved into an aqt checkpoint, with the converter that its registry entry names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aqt.checkpoint.image_processor import locate_processor, normalisation, read_processor, resize_steps
from aqt.checkpoint.layouts import holds_detector
from aqt.checkpoint.location import TRANSFORMERS_FILES, locate_beside
from aqt.config.classes import set_classes
from aqt.config.defaults import DETECTOR_NAME, default_config
from aqt.config.description import describe_model
from aqt.config.keys import set_keys
from aqt.config.lazy import to_lazy
from aqt.detectors.backbones.resnet_conversion import is_resnet
from aqt.detectors.conversion import StateDict
from aqt.detectors.registry import DETECTORS, transformers_model_types
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_json

_CONFIG_FILE = "config.json"
# Most detectors of transformers keep their backbone here. It identifies a file that has lost its name or its config.
_BACKBONE_KEY = re.compile(r"model\.backbone\.(conv_encoder\.)?model\.")


def is_transformers_model(weights: StateDict, path: Path, origin: str) -> bool:
    """Whether transformers saved `weights`, which were read from `path`. `origin` is what the user named."""
    if any(map(_BACKBONE_KEY.match, weights)):
        return True
    # Weights that are known by their keys need no config.json, so the hub is not asked for one.
    if path.name not in TRANSFORMERS_FILES or holds_detector(weights) or is_resnet(weights):
        return False
    config_file = locate_beside(origin, _CONFIG_FILE)
    if config_file is None:
        return False
    config = read_json(config_file, limits.IMAGE_LABELS_BYTES)
    return isinstance(config, dict) and "model_type" in config


def convert_transformers_model(weights: StateDict, origin: str) -> dict[str, Any]:
    """The checkpoint entries `model`, `class_names`, `architecture` and `preprocessing` of a transformers model.

    Raises an `InputError` that lists the supported model types if no registered detector reads this one.
    """
    config_file = locate_beside(origin, _CONFIG_FILE)
    if config_file is None:
        raise InputError(f"{origin} is a transformers model, which needs its {_CONFIG_FILE} beside it.")
    with _explain_unusable_model(origin):
        config = read_json(config_file, limits.IMAGE_LABELS_BYTES)
        model_type = str(config["model_type"])
    readers = transformers_model_types()
    if model_type not in readers:
        raise InputError(
            f"{origin} is a transformers model of the type {model_type!r:.80}, which no registered detector reads. "
            f"The supported types are: {', '.join(sorted(readers))}."
        )
    detector = readers[model_type]
    processor_file = locate_processor(origin)
    with _explain_unusable_model(origin):
        class_names = _class_names(config)
        settings, state_dict = DETECTORS[detector].from_transformers[model_type](config, weights)
        processor = read_processor(processor_file)
        settings = normalisation(processor) | settings | {DETECTOR_NAME: detector}
        preprocessing = {"_target_": "Mapper", "augmentations": resize_steps(processor)}

    cfg = default_config()
    set_keys(cfg, settings, str(config_file))
    tree = to_lazy(cfg)
    set_classes(tree, class_names)
    if all(key.startswith("backbone.") for key in state_dict):  # The rest of the detector starts untrained.
        model = {key.removeprefix("backbone."): value for key, value in state_dict.items()}
    else:
        model = {f"detector.{key}": value for key, value in state_dict.items()}
    return describe_model(tree) | {"model": model, "preprocessing": preprocessing, "pretrained": True}


@contextmanager
def _explain_unusable_model(origin: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError) as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise InputError(f"{origin} is no model that aqt can build, or its JSON files are damaged: {reason}") from None


def _class_names(config: dict[str, Any]) -> list[str]:
    names = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})  # transformers does not save its default.
    return [str(names[str(index)]) for index in range(len(names))]
