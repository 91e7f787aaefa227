"""Chooses the recipe of a new run, and fits its settings to the data, the weights and the hardware."""

from typing import Any

from detectron2.config import CfgNode

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import check_same_classes, model_settings
from aqt.config import get_config
from aqt.config.defaults import DETECTOR_NAME, detector_settings
from aqt.config.keys import set_keys
from aqt.runtime.errors import InputError
from aqt.workflow import choices
from aqt.workflow.survey import Survey

DINO = "FrozenDINO"
_DECODER_LAYERS = "MODEL.DETECTOR.DECODER_LAYERS"


def choose_recipe(survey: Survey, given: dict[str, Any], model: str, method: str, on_gpu: bool) -> tuple[str, CfgNode]:
    """The recipe's name and its config, without the schedule and without `given`, the user's own keys."""
    weights, settings = given.get("MODEL.WEIGHTS"), {}
    if weights:
        settings = _weights_settings(weights, survey.class_names) | {"MODEL.WEIGHTS": weights}
    if not model:
        model = choices.choose_model(survey, method, on_gpu) if weights is None else _model_for(settings)
    if weights is not None and (settings.get(DETECTOR_NAME) == DINO) != (model == "dino"):
        raise InputError(
            f"--model dino takes a DINOv2, a DINOv3 or a detector on one, and no other --model does: {weights}"
        )
    if model == "detr" and not (DETECTOR_NAME in settings or weights is None):
        raise InputError("--model detr fine-tunes a whole detector. To start from less, use --model small or full.")
    recipe = f"{model}/{method}.yaml"
    cfg = get_config(recipe)
    short_side = max(given.get("INPUT.MIN_SIZE_TRAIN") or [0])
    if model == "dino":
        settings |= choices.choose_detections(survey)
    elif model != "detr" and DETECTOR_NAME not in settings:
        settings |= choices.choose_queries(survey, cfg.MODEL.DETECTOR.QUERIES)
    if model != "dino" or short_side:  # That recipe's size suits any data: the target's objects may be the smaller.
        settings |= choices.choose_sizes(survey, model, on_gpu, short_side)
    if not _has_decoder(settings):
        settings["MODEL.ADAPTATION.INSTANCE_WEIGHT"] = 0
    set_keys(cfg, settings, "The plan")
    return recipe, cfg


def source_only(adapted: CfgNode) -> dict[str, Any]:
    """The keys that turn a config into plain training on the source, with the same weights, sizes and schedule."""
    keys = ["MODEL.TEACHER.LABEL_WEIGHT", "MODEL.TEACHER.AVERAGE_SPAN"]
    keys += ["INPUT.STRONG.RESTYLE", "INPUT.STRONG.COLOUR", "INPUT.STRONG.MASK"]
    keys += [f"MODEL.ADAPTATION.{key}" for key in adapted.MODEL.ADAPTATION if key.endswith("_WEIGHT")]
    return dict.fromkeys(keys, 0) | {"DATASETS.TARGET": []}


def _has_decoder(settings: dict[str, Any]) -> bool:
    """Whether the detector that `settings` name has object queries for the instance alignment. A recipe's own has."""
    if DETECTOR_NAME not in settings:
        return True
    has_setting = _DECODER_LAYERS in detector_settings(settings[DETECTOR_NAME])
    return has_setting and settings[_DECODER_LAYERS] > 0


def _weights_settings(weights: str, class_names: list[str]) -> dict[str, Any]:
    checkpoint = read_checkpoint(weights)
    if not checkpoint.get("pretrained") and checkpoint.get("class_names"):
        check_same_classes(checkpoint["class_names"], class_names, weights)
    return model_settings(checkpoint, weights)


def _model_for(settings: dict[str, Any]) -> str:
    """The model whose learning rates and sizes suit weights with these settings: "small" without a deep ResNet."""
    if settings.get(DETECTOR_NAME) == DINO:
        return "dino"
    if settings.get("MODEL.RESNETS.DEPTH", 0) < 50:
        return "small"
    return "detr" if DETECTOR_NAME in settings else "full"
