"""Joins the choices and a user's overrides into the plan that `aqt adapt` runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import check_same_classes, model_settings
from aqt.config import get_config
from aqt.config.defaults import DETECTOR_NAME, detector_settings
from aqt.config.keys import flatten, set_keys
from aqt.config.loading import saved_values
from aqt.data.loaders import check_batch_size
from aqt.engine.building import as_tree
from aqt.engine.output import check_unused
from aqt.engine.saving import holds_checkpoints
from aqt.engine.schedule import check_methods_start, phase_starts
from aqt.runtime.destinations import check_not_a_link
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device, default_device, why_no_gpu
from aqt.workflow import choices
from aqt.workflow.estimate import estimate_seconds
from aqt.workflow.plan import BASELINE, REPORT, TRAIN, Plan, Stage
from aqt.workflow.resuming import SavedRun
from aqt.workflow.survey import Data, Survey, absolute_path, survey_data

_DECODER_LAYERS = "MODEL.DETECTOR.DECODER_LAYERS"


def make_plan(
    data: Data,
    output: Path,
    *,
    model: str = "",
    method: str = "",
    weights: str = "",
    steps: int | None = None,
    device: str = "",
    processes: int = 1,
    baseline: bool = False,
    resume: bool = False,
    overrides: Sequence[Any] = (),
) -> Plan:
    """Check the data and choose how to adapt to it. Nothing is written.

    Each keyword is the option of `aqt adapt`, and `processes` is `--num-gpus`. What is left out is chosen from the
    data and the hardware or, with `resume`, taken from the run that `output` holds. `overrides` are config keys and
    values, in turn, which win over every choice.

    It checks the settings, then the data, and only then reads any weights. It also times the model for a few seconds.
    """
    check_unused(output, resume)
    given = _given_settings(overrides, {"MODEL.WEIGHTS": weights, "SOLVER.MAX_ITER": steps, "MODEL.DEVICE": device})
    on_gpu = checked_device(given.get("MODEL.DEVICE", default_device())).type == "cuda"
    data = data.with_absolute_paths()
    survey = survey_data(data)

    saved = None
    if holds_checkpoints(output):
        saved = SavedRun.read(output)
        saved.check_recipe(model, method)
        recipe, cfg = saved.recipe, saved.cfg.clone()
        set_keys(cfg, saved.changes(given, survey, on_gpu), "The plan")
        saved.check_same_data(survey, cfg.SOLVER.MAX_ITER)
    else:
        recipe, cfg = _choose_recipe(survey, given, model, method or "plus", on_gpu, processes)
        set_keys(cfg, given, "The plan")
    set_keys(cfg, data.settings() | {"OUTPUT_DIR": str(output.absolute())}, "The plan")
    tree = as_tree(cfg)
    check_batch_size(tree.dataloader.train.total_batch_size, processes)
    if not saved:  # Otherwise it depends on the checkpoint, and the trainer checks it.
        check_methods_start(tree, phase_starts(tree))

    configs = {TRAIN: cfg}
    if baseline or (saved and saved.has_baseline):
        check_not_a_link(output / BASELINE)
        configs[BASELINE] = _source_only(cfg)
    stages = [*_training_stages(configs, survey, processes, saved), Stage(REPORT)]
    unused_gpu = "" if on_gpu or "MODEL.DEVICE" in given else why_no_gpu()
    return Plan(output, recipe, cfg.MODEL.DEVICE, processes, survey, stages, unused_gpu)


def _given_settings(overrides: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The user's own values by config key. `options` holds those that have an option, with "" or None if not given."""
    parsed = flatten(get_config("full/source_only.yaml", overrides))
    given = {key: parsed[key] for key in overrides[::2]}
    for key in given:
        if key.startswith("DATASETS.") or key == "OUTPUT_DIR":
            raise InputError(f"Give {key} with its own option, such as --source. See aqt adapt --help.")
    for key, value in options.items():
        if value and given.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {value} by its option and as {given[key]}. Give it once.")
    if "MODEL.WEIGHTS" in given:
        given["MODEL.WEIGHTS"] = absolute_path(given["MODEL.WEIGHTS"])
    return given


def _training_stages(
    configs: dict[str, CfgNode], survey: Survey, processes: int, saved: SavedRun | None
) -> list[Stage]:
    stages = []
    times = estimate_seconds(list(configs.values()), survey, processes)
    for (name, cfg), seconds in zip(configs.items(), times, strict=True):
        stage = Stage(name, saved_values(cfg), seconds)
        stage.done = saved is not None and saved.has_done(stage, survey)
        stages.append(stage)
    return stages


def _choose_recipe(
    survey: Survey, given: dict[str, Any], model: str, method: str, on_gpu: bool, processes: int
) -> tuple[str, CfgNode]:
    weights, settings = given.get("MODEL.WEIGHTS"), {}
    if weights:
        settings = _weights_settings(weights, survey.class_names)
    is_trained = DETECTOR_NAME in settings or weights is None
    if model == "detr" and not is_trained:
        raise InputError("--model detr fine-tunes a whole detector. To start from less, use --model small or full.")
    if not model:
        model = choices.choose_model(survey, on_gpu) if weights is None else _model_for(settings)
    recipe = f"{model}/{method}.yaml"
    cfg = get_config(recipe)
    if model != "detr" and DETECTOR_NAME not in settings:
        settings |= choices.choose_queries(survey, cfg.MODEL.DETECTOR.QUERIES)
    settings |= choices.choose_sizes(survey, model, on_gpu, max(given.get("INPUT.MIN_SIZE_TRAIN") or [0]))
    settings |= choices.choose_schedule(survey, model, on_gpu, processes, given.get("SOLVER.MAX_ITER", 0))
    if not _has_decoder(settings):
        settings["MODEL.ADAPTATION.INSTANCE_WEIGHT"] = 0
    set_keys(cfg, settings, "The plan")
    return recipe, cfg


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
    if settings.get("MODEL.RESNETS.DEPTH", 0) < 50:
        return "small"
    return "detr" if DETECTOR_NAME in settings else "full"


def _source_only(adapted: CfgNode) -> CfgNode:
    """The same run without the target. It keeps colour jitter and averaging, whose gain is not adaptation's."""
    cfg = adapted.clone()
    settings = {"MODEL.TEACHER.LABEL_WEIGHT": 0, "INPUT.STRONG.RESTYLE": 0, "INPUT.STRONG.MASK": 0}
    for key in cfg.MODEL.ADAPTATION:
        if key.endswith("_WEIGHT"):
            settings[f"MODEL.ADAPTATION.{key}"] = 0
    set_keys(cfg, {**settings, "DATASETS.TARGET": [], "OUTPUT_DIR": str(Path(cfg.OUTPUT_DIR, BASELINE))}, "The plan")
    return cfg
