"""Joins the choices and a user's overrides into the plan that `aqt adapt` runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import check_can_partner
from aqt.config import get_config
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
from aqt.workflow import budget, choices, estimate
from aqt.workflow.estimate import Speed, measure_speed
from aqt.workflow.plan import BASELINE, CHECK, REPORT, TRAIN, Plan, Stage
from aqt.workflow.recipes import choose_recipe, source_only
from aqt.workflow.resuming import SavedRun
from aqt.workflow.survey import Data, Survey, absolute_path, survey_data

NO_PARTNER = "none"


def make_plan(
    data: Data,
    output: Path,
    *,
    model: str = "",
    method: str = "",
    weights: str = "",
    fuse_with: str = "",
    steps: int | None = None,
    seconds: float | None = None,
    device: str = "",
    processes: int = 1,
    baseline: bool | None = None,
    resume: bool = False,
    overrides: Sequence[Any] = (),
) -> Plan:
    """Check the data and choose how to adapt to it. Nothing is written.

    Each keyword is the option of `aqt adapt`; `processes` is `--num-gpus`, and `seconds` is `--time`. What is left out
    is chosen from the data and the hardware or, with `resume`, taken from the run that `output` holds. `overrides` are
    config keys and values, in turn, which win over every choice.

    It checks the settings, then the data, and only then reads any weights. It also times the model for a few seconds.
    """
    check_unused(output, resume)
    given = _given_settings(overrides, {"MODEL.WEIGHTS": weights, "SOLVER.MAX_ITER": steps, "MODEL.DEVICE": device})
    if seconds and "SOLVER.MAX_ITER" in given and not holds_checkpoints(output):
        raise InputError("--time chooses the number of steps, so give only one of them.")
    on_gpu = checked_device(given.get("MODEL.DEVICE", default_device())).type == "cuda"
    data = data.with_absolute_paths()
    survey = survey_data(data)

    saved, placement = None, data.settings() | {"OUTPUT_DIR": str(output.absolute())}
    if holds_checkpoints(output):
        saved = SavedRun.read(output)
        saved.check_recipe(model, method)
        recipe, cfg = saved.recipe, saved.cfg.clone()
        set_keys(cfg, saved.changes(given, survey, on_gpu) | placement, "The plan")
        saved.check_same_data(survey, cfg.SOLVER.MAX_ITER)
        baseline = saved.has_baseline if baseline is None else baseline
        draft = _Draft(recipe, cfg, survey, processes, baseline, saved.fuse_with)
    else:
        recipe, cfg = choose_recipe(survey, given, model, method or "plus", on_gpu)
        set_keys(cfg, given | placement, "The plan")
        is_dino = recipe.startswith("dino/")
        baseline = is_dino and not seconds if baseline is None else baseline
        draft = _Draft(recipe, cfg, survey, processes, baseline, choices.COCO_DETECTOR if is_dino else "")
    if fuse_with:
        draft.fuse_with = _checked_partner(fuse_with)
    if not saved:
        draft = _within(seconds, draft, given) if seconds else draft
        draft.cfg = draft.scheduled(given.get("SOLVER.MAX_ITER", 0), given)
    if draft.fuse_with and not draft.cfg.DATASETS.HELD_OUT:
        raise InputError("Whom to trust is decided on held-out images, and this run has none. Give --fuse-with none.")
    tree = as_tree(draft.cfg)
    check_batch_size(tree.dataloader.train.total_batch_size, processes)
    if not saved:  # Otherwise it depends on the checkpoint, and the trainer checks it.
        check_methods_start(tree, phase_starts(tree))
    if draft.baseline:
        check_not_a_link(output / BASELINE)

    unused_gpu = "" if on_gpu or "MODEL.DEVICE" in given else why_no_gpu()
    return Plan(output, recipe, draft.cfg.MODEL.DEVICE, processes, survey, _stages(draft, saved), unused_gpu)


@dataclass
class _Draft:
    """A plan whose length may still change."""

    recipe: str
    cfg: CfgNode
    survey: Survey
    processes: int
    baseline: bool
    fuse_with: str

    @cached_property
    def speed(self) -> Speed:
        return measure_speed(self.cfg, self.survey, self.processes)

    def scheduled(self, steps: int, given: dict[str, Any]) -> CfgNode:
        """The config with a schedule of so many steps or, with 0, of the usual length."""
        cfg, model, on_gpu = self.cfg.clone(), self.recipe.partition("/")[0], self.cfg.MODEL.DEVICE.startswith("cuda")
        set_keys(cfg, choices.choose_schedule(self.survey, model, on_gpu, self.processes, steps) | given, "The plan")
        return cfg

    def seconds(self, cfg: CfgNode) -> dict[str, float]:
        """An estimate for each stage with this config, without the validation set."""
        seconds = {TRAIN: estimate.training_seconds(cfg, self.speed)}
        if self.baseline:
            seconds[BASELINE] = estimate.baseline_seconds(_baseline_config(cfg, {}), cfg, self.speed)
        return seconds | {CHECK: self.checking_seconds(estimate.held_out_images(cfg, self.survey))}

    def checking_seconds(self, images: int) -> float:
        has_rival = bool(self.fuse_with) or self.recipe.startswith("detr/")
        return estimate.checking_seconds(images, self.speed, baseline=self.baseline, partner=has_rival)


def _within(seconds: float, draft: _Draft, given: dict[str, Any]) -> _Draft:
    """The draft with as many steps as fit into `seconds`, which it adds to `given`; if few do, a smaller backbone."""

    def seconds_of(steps: int) -> float:
        return sum(draft.seconds(draft.scheduled(steps, given)).values())

    steps = budget.most_steps(seconds, seconds_of)
    if draft.recipe.startswith("dino/") and "MODEL.WEIGHTS" not in given and steps < choices.LEAST_STEPS_OF_BASE:
        draft = replace(draft, cfg=draft.cfg.clone())  # It is timed anew.
        set_keys(draft.cfg, choices.SMALL_BACKBONE | given, "The plan")
        steps = budget.most_steps(seconds, seconds_of)
    if not steps:
        raise budget.too_little_time(seconds_of)
    given["SOLVER.MAX_ITER"] = steps
    return draft


def _checked_partner(weights: str) -> str:
    if weights == NO_PARTNER:
        return ""
    check_can_partner(read_checkpoint(weights), weights)
    return absolute_path(weights)


def _given_settings(overrides: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The user's own values by config key. `options` holds those that have an option, with "" or None if not given."""
    parsed = flatten(get_config("full/source_only.yaml", overrides))
    given = {key: parsed[key] for key in overrides[::2]}
    for key in given:
        if key.startswith(("DATASETS.TRAIN", "DATASETS.TARGET", "DATASETS.TEST")) or key == "OUTPUT_DIR":
            raise InputError(f"Give {key} with its own option, such as --source. See aqt adapt --help.")
    for key, value in options.items():
        if value and given.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {value} by its option and as {given[key]}. Give it once.")
    if "MODEL.WEIGHTS" in given:
        given["MODEL.WEIGHTS"] = absolute_path(given["MODEL.WEIGHTS"])
    return given


def _stages(draft: _Draft, saved: SavedRun | None) -> list[Stage]:
    seconds = draft.seconds(draft.cfg)
    stages = [Stage(TRAIN, saved_values(draft.cfg), seconds[TRAIN])]
    if draft.baseline:
        cfg = _baseline_config(draft.cfg, saved.baseline_settings() if saved else {})
        stages.append(Stage(BASELINE, saved_values(cfg), seconds[BASELINE]))
    for stage in stages:
        stage.done = saved is not None and saved.has_done(stage, draft.survey)
    check = Stage(CHECK, {"fuse_with": draft.fuse_with}, seconds[CHECK])
    check.seconds += draft.checking_seconds(draft.survey.val_images)
    check.done = saved is not None and all(stage.done for stage in stages) and saved.has_checked(check)
    return [*stages, check, Stage(REPORT)]


def _baseline_config(adapted: CfgNode, kept: dict[str, Any]) -> CfgNode:
    cfg = adapted.clone()
    set_keys(cfg, source_only(adapted) | kept | {"OUTPUT_DIR": str(Path(cfg.OUTPUT_DIR, BASELINE))}, "The plan")
    return cfg
