"""Turns a DETR or Deformable DETR that transformers saved into a checkpoint that describes itself."""

from typing import Any

from torch import Tensor

from aqt.checkpoint import layouts
from aqt.checkpoint.image_processor import locate_processor, normalisation, read_processor, resize_steps
from aqt.checkpoint.location import locate_beside
from aqt.config.classes import set_classes
from aqt.config.defaults import default_config
from aqt.config.description import describe_model
from aqt.config.keys import set_keys
from aqt.config.lazy import to_lazy
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_json

# transformers' other choices compute something else with the same weights.
_REQUIRED = {"activation_function": "relu", "position_embedding_type": "sine", "dilation": False}


def imported(weights: dict[str, Tensor], origin: str) -> dict[str, Any]:
    """The `model`, `class_names`, `architecture` and `preprocessing` of a file in transformers' layout."""
    if (config_file := locate_beside(origin, "config.json")) is None:
        raise InputError(f"{origin} is a transformers model, which needs its config.json beside it.")
    processor_file = locate_processor(origin)
    try:
        config = read_json(config_file, limits.IMAGE_LABELS_BYTES)
        names = _class_names(config)
        weights = layouts.from_transformers(weights, config["decoder_layers"], config.get("with_box_refine", False))
        processor = read_processor(processor_file)
        settings = _detector(config, origin) | _backbone(config, weights) | normalisation(processor)
        preprocessing = {"_target_": "Mapper", "augmentations": resize_steps(processor)}
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError) as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise InputError(
            f"{origin} is no DETR or Deformable DETR that aqt can build, or its JSON files are damaged: {reason}"
        ) from None
    cfg = default_config()
    set_keys(cfg, settings, str(config_file))
    tree = to_lazy(cfg)
    set_classes(tree, names)
    return describe_model(tree) | {"model": weights, "preprocessing": preprocessing, "pretrained": True}


def _class_names(config: dict[str, Any]) -> list[str]:
    names = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})  # transformers leaves its default out
    return [str(names[str(index)]) for index in range(len(names))]


def _detector(config: dict[str, Any], origin: str) -> dict[str, Any]:
    required = _REQUIRED | {
        f"decoder_{name}": config[f"encoder_{name}"]
        for name in ("attention_heads", "ffn_dim", "n_points")
        if f"encoder_{name}" in config
    }
    for key, value in required.items():
        if config.get(key, value) != value:
            raise InputError(f"{origin} has {key} {config[key]!r}, but aqt can build only {value!r}.")
    keys = {
        "NAME": {"detr": "DETR", "deformable_detr": "DeformableDETR"}[config["model_type"]],
        "WIDTH": config["d_model"],
        "HEADS": config["encoder_attention_heads"],
        "ENCODER_LAYERS": config["encoder_layers"],
        "DECODER_LAYERS": config["decoder_layers"],
        "FFN_WIDTH": config["encoder_ffn_dim"],
        "QUERIES": config["two_stage_num_proposals" if config.get("two_stage") else "num_queries"],
    }
    if keys["NAME"] == "DETR":
        return {f"MODEL.DETECTOR.{key}": value for key, value in keys.items()} | {"MODEL.LOSS.CLASS_WEIGHT": 1}
    keys |= {
        "LEVELS": config["num_feature_levels"],
        "POINTS": config["encoder_n_points"],
        "BOX_REFINEMENT": config["with_box_refine"],
        "TWO_STAGE": config["two_stage"],
    }
    return {f"MODEL.DETECTOR.{key}": value for key, value in keys.items()}


def _backbone(config: dict[str, Any], weights: dict[str, Tensor]) -> dict[str, Any]:
    details = config.get("backbone_config") or {}
    stages = details.get("out_indices") or [2, 3, 4]
    return layouts.resnet_settings(weights) | {
        "MODEL.RESNETS.STRIDE_IN_1X1": details.get("downsample_in_bottleneck", False),
        "MODEL.RESNETS.OUT_FEATURES": [f"res{stage + 1}" for stage in stages][-config.get("num_feature_levels", 1) :],
    }
