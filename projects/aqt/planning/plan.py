"""Joins the choices and a user's overrides into the configs that `aqt adapt` runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from tabulate import tabulate

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import model_settings
from aqt.config import get_config
from aqt.config.defaults import DEFAULTS
from aqt.config.keys import flatten, set_keys
from aqt.engine.building import as_tree
from aqt.errors import InputError
from aqt.hardware import checked_device, choose_precision
from aqt.planning import choices
from aqt.planning.estimate import estimate_seconds
from aqt.planning.survey import Data, Survey, survey, whole_path

_ADAPTATION_SECTIONS = ("MODEL.ADAPTATION.", "MODEL.TEACHER.", "INPUT.STRONG.")


@dataclass
class Plan:
    adapted: CfgNode
    baseline: CfgNode | None  # the same run on the source alone
    recipe: str
    survey: Survey
    processes: int

    @property
    def configs(self) -> list[CfgNode]:
        return [cfg for cfg in (self.adapted, self.baseline) if cfg]

    def to_text(self) -> str:
        """It times the model, which takes a few seconds."""
        cfg, found = self.adapted, self.survey
        precision = choose_precision(as_tree(cfg).train.precision, checked_device(cfg.MODEL.DEVICE))
        times = [_duration(seconds) for seconds in estimate_seconds(self.configs, found, self.processes)]
        short_sides = ", ".join(map(str, cfg.INPUT.MIN_SIZE_TRAIN))
        rows = {
            "source": f"{found.source_images} images, {found.boxes} boxes of {', '.join(found.class_names)}",
            "target": f"{found.target_images} images",
            "validation": f"{found.val_images} images" if found.val_images else "none, so there will be no score",
            "recipe": f"{self.recipe}, from {cfg.MODEL.WEIGHTS or 'random weights'}",
            "image size": f"short side {short_sides}, long side at most {cfg.INPUT.MAX_SIZE_TRAIN}",
            "schedule": f"{cfg.SOLVER.MAX_ITER} steps of {cfg.SOLVER.IMS_PER_BATCH} image(s) from each domain",
            "device": f"{cfg.MODEL.DEVICE}, {str(precision).removeprefix('torch.')}, {self.processes} process(es)",
            "time": " and then, for the baseline, ".join(times),
        }
        return tabulate(rows.items(), tablefmt="plain", disable_numparse=True)


def make_plan(
    data: Data,
    output: Path,
    *,
    model: str = "",
    method: str = "plus",
    weights: str = "",
    steps: int = 0,
    processes: int = 1,
    baseline: bool = False,
    overrides: Sequence[Any] = (),
) -> Plan:
    """Checks the overrides, then the data, then any weights. What is "" or 0 is chosen; `overrides` win over all."""
    stated = get_config(f"{model or 'detr'}/{method}.yaml", overrides)
    as_tree(stated)
    if given := [key for key in overrides[::2] if key.startswith("DATASETS.") or key == "OUTPUT_DIR"]:
        raise InputError(f"Give {given[0]} with its own option, such as --source or --output. See aqt adapt --help.")
    on_gpu = checked_device(stated.MODEL.DEVICE).type == "cuda"
    found = survey(data)

    weights = stated.MODEL.WEIGHTS if "MODEL.WEIGHTS" in overrides[::2] else weights
    settings = model_settings(read_checkpoint(weights), weights) if weights else {}
    model = model or (_model_for(settings) if weights else choices.choose_model(found, on_gpu))
    recipe = f"{model}/{method}.yaml"
    cfg = get_config(recipe)
    if model != "detr" and "MODEL.DETECTOR.NAME" not in settings:
        settings |= choices.choose_queries(found, cfg.MODEL.DETECTOR.QUERIES)
    if weights:
        settings["MODEL.WEIGHTS"] = whole_path(weights)
    steps = stated.SOLVER.MAX_ITER if "SOLVER.MAX_ITER" in overrides[::2] else steps
    settings |= choices.choose_sizes(found, model, on_gpu) | choices.choose_schedule(
        found, model, on_gpu, processes, steps
    )
    settings |= {key: flatten(stated)[key] for key in overrides[::2] if key != "MODEL.WEIGHTS" or not weights}
    set_keys(cfg, settings | data.settings() | {"OUTPUT_DIR": str(output.absolute())}, "The plan")
    return Plan(cfg, _source_only(cfg) if baseline else None, recipe, found, processes)


def _model_for(settings: dict[str, Any]) -> str:
    """Whose rates and sizes suit these weights."""
    if settings["MODEL.RESNETS.DEPTH"] < 50:
        return "small"
    return "detr" if "MODEL.DETECTOR.NAME" in settings else "full"


def _source_only(adapted: CfgNode) -> CfgNode:
    cfg = adapted.clone()
    settings = {key: value for key, value in DEFAULTS.items() if key.startswith(_ADAPTATION_SECTIONS)}
    set_keys(cfg, settings | {"DATASETS.TARGET": [], "OUTPUT_DIR": str(Path(cfg.OUTPUT_DIR, "baseline"))}, "The plan")
    return cfg


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "about a minute" if seconds > 45 else "under a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
