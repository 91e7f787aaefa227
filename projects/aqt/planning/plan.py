"""Joins the choices and a user's overrides into the configs that `aqt adapt` runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from tabulate import tabulate

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import check_same_classes, model_settings
from aqt.config import get_config
from aqt.config.defaults import DEFAULTS
from aqt.config.keys import flatten, set_keys
from aqt.data import limits
from aqt.data.atomic import write_atomically
from aqt.data.documents import read_text
from aqt.data.loaders import check_batch_size
from aqt.engine.building import as_tree
from aqt.engine.output import owning
from aqt.engine.saving import holds_checkpoints
from aqt.errors import InputError
from aqt.hardware import checked_device, choose_precision
from aqt.planning import choices
from aqt.planning.estimate import estimate_seconds
from aqt.planning.survey import Data, Survey, survey, whole_path
from aqt.solver import to_step

PLAN_FILE = "plan.txt"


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

    def save(self, text: str) -> None:
        """Keep the plan as printed, which a resumed run reads its recipe's name from."""
        with owning(folder := Path(self.adapted.OUTPUT_DIR)):
            write_atomically(folder / PLAN_FILE, f"{text}\n")


def make_plan(
    data: Data,
    output: Path,
    *,
    model: str = "",
    method: str = "",
    weights: str = "",
    steps: int = 0,
    processes: int = 1,
    baseline: bool = False,
    overrides: Sequence[Any] = (),
) -> Plan:
    """What is "" or 0 is chosen, or taken from the run that `output` holds. `overrides` win over all.

    It checks the overrides, then the data, and only then reads any weights.
    """
    stated = flatten(get_config("full/source_only.yaml", overrides))
    given = {key: stated[key] for key in overrides[::2]}
    if misplaced := [key for key in given if key.startswith("DATASETS.") or key == "OUTPUT_DIR"]:
        raise InputError(f"Give {misplaced[0]} with its own option, such as --source. See aqt adapt --help.")
    given = ({"MODEL.WEIGHTS": weights} if weights else {}) | ({"SOLVER.MAX_ITER": steps} if steps else {}) | given
    if given.get("MODEL.WEIGHTS"):
        given["MODEL.WEIGHTS"] = whole_path(given["MODEL.WEIGHTS"])
    on_gpu = checked_device(stated["MODEL.DEVICE"]).type == "cuda"
    found = survey(data)

    if holds_checkpoints(output):
        recipe, cfg = _saved_recipe(output, model, method), get_config(output.absolute() / "config.yaml")
        given = _on_resume(cfg, given, found, recipe.partition("/")[0], on_gpu)
    else:
        recipe, cfg = _chosen(found, given, model, method or "plus", on_gpu, processes)
    set_keys(cfg, given | data.settings() | {"OUTPUT_DIR": str(output.absolute())}, "The plan")
    check_batch_size(as_tree(cfg).dataloader.train.total_batch_size, processes)
    # As a step, it stays where it is when the run is made longer.
    cfg.SOLVER.BURN_IN = float(to_step(cfg.SOLVER.BURN_IN, cfg.SOLVER.MAX_ITER))
    return Plan(cfg, _source_only(cfg) if baseline else None, recipe, found, processes)


def _chosen(
    found: Survey, given: dict[str, Any], model: str, method: str, on_gpu: bool, processes: int
) -> tuple[str, CfgNode]:
    weights = given.get("MODEL.WEIGHTS")
    settings = _weights_settings(weights, found.class_names) if weights else {}
    is_trained = "MODEL.DETECTOR.NAME" in settings or weights is None
    if model == "detr" and not is_trained:
        raise InputError("--model detr fine-tunes a whole detector. To start from less, use --model small or full.")
    model = model or (choices.choose_model(found, on_gpu) if weights is None else _model_for(settings))
    cfg = get_config(recipe := f"{model}/{method}.yaml")
    if model != "detr" and "MODEL.DETECTOR.NAME" not in settings:
        settings |= choices.choose_queries(found, cfg.MODEL.DETECTOR.QUERIES)
    settings |= choices.choose_sizes(found, model, on_gpu, max(given.get("INPUT.MIN_SIZE_TRAIN") or [0]))
    settings |= choices.choose_schedule(found, model, on_gpu, processes, given.get("SOLVER.MAX_ITER", 0))
    set_keys(cfg, settings, "The plan")
    return recipe, cfg


def _on_resume(saved: CfgNode, given: dict[str, Any], found: Survey, model: str, on_gpu: bool) -> dict[str, Any]:
    first_weights = Path(saved.MODEL.WEIGHTS)
    has_moved = first_weights.is_absolute() and not first_weights.exists()
    if has_moved and Path(given.get("MODEL.WEIGHTS", "")).name == first_weights.name:
        given = given | {"MODEL.WEIGHTS": saved.MODEL.WEIGHTS}
    if (sides := given.get("INPUT.MIN_SIZE_TRAIN")) and list(sides) != list(saved.INPUT.MIN_SIZE_TRAIN):
        return choices.choose_sizes(found, model, on_gpu, max(sides)) | given
    return given


def _weights_settings(weights: str, class_names: list[str]) -> dict[str, Any]:
    checkpoint = read_checkpoint(weights)
    if not checkpoint.get("pretrained") and checkpoint.get("class_names"):
        check_same_classes(checkpoint["class_names"], class_names, weights)
    return model_settings(checkpoint, weights)


def _model_for(settings: dict[str, Any]) -> str:
    """Whose rates and sizes suit these weights."""
    if settings.get("MODEL.RESNETS.DEPTH", 0) < 50:
        return "small"
    return "detr" if "MODEL.DETECTOR.NAME" in settings else "full"


def _saved_recipe(output: Path, model: str, method: str) -> str:
    text = read_text(output / PLAN_FILE, limits.SETTINGS_BYTES) if (output / PLAN_FILE).exists() else ""
    if not (saved := re.search(r"^recipe +((\w+)/(\w+)\.yaml)", text, re.MULTILINE)):
        raise InputError(f"aqt adapt did not start the run in {output}. Continue it with aqt train --resume.")
    if model not in ("", saved[2]) or method not in ("", saved[3]):
        raise InputError(f"The run in {output} is {saved[1]}, so --model and --method cannot change on --resume.")
    return saved[1]


def _source_only(adapted: CfgNode) -> CfgNode:
    """It keeps colour jitter and averaging, so that their gain is not taken for adaptation's."""
    cfg = adapted.clone()
    settings = {key: 0 for key in DEFAULTS if key.startswith("MODEL.ADAPTATION.") and key.endswith("_WEIGHT")}
    settings |= {"MODEL.TEACHER.LABEL_WEIGHT": 0, "INPUT.STRONG.RESTYLE": 0, "INPUT.STRONG.MASK": 0}
    set_keys(cfg, {**settings, "DATASETS.TARGET": [], "OUTPUT_DIR": str(Path(cfg.OUTPUT_DIR, "baseline"))}, "The plan")
    return cfg


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "about a minute" if seconds > 45 else "under a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
