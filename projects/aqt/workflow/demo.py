"""`aqt.run_demo`: trains source-only and AQT on synthetic street scenes, and compares them in fog."""

from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from aqt.checkpoint import read_checkpoint
from aqt.config import get_config
from aqt.data.catalog import load_labelled
from aqt.demo.scenes import write_scenes
from aqt.engine import run_training
from aqt.engine.building import as_tree
from aqt.engine.saving import FINAL
from aqt.engine.schedule import check_methods_start, phase_starts
from aqt.inspection.comparison import Comparison
from aqt.inspection.models import NamedModel
from aqt.report import write_report
from aqt.runtime.destinations import check_empty, numbered_path
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device, default_device
from aqt.visualization.figure import save_figures
from aqt.workflow.arguments import AnyPath, optional_path_text, whole_number
from aqt.workflow.overrides import Overrides, override_list
from aqt.workflow.public import public_function
from aqt.workflow.results import DemoResult, Scores

RECIPES = {"source only": "source_only", "AQT": "aqt"}
TRAINING_SCENES, TEST_SCENES, PICTURES = 600, 200, 6


@public_function
def run_demo(*, output: AnyPath | None = None, seed: int = 0, overrides: Overrides = None) -> DemoResult:
    """Draw clear and foggy scenes, train with and without adaptation, and write pictures and a report.

    Args:
        output: a new or empty folder. By default a new one: output/demo1, output/demo2 and so on.
        seed: of the scenes and of training.
        overrides: config keys and values for both runs.
    """
    seed = whole_number(seed, "--seed", minimum=0)
    folder = Path(optional_path_text(output, "--output") or numbered_path(Path("output/demo")))
    configs = _checked_configs(folder, seed, override_list(overrides))
    check_empty(folder)

    data = folder / "data"
    print(f"Drawing street scenes in {data}")
    random = np.random.default_rng(seed)
    write_scenes(data / "clear", TRAINING_SCENES, random, foggy=False, labelled=True)
    write_scenes(data / "fog", TRAINING_SCENES, random, foggy=True, labelled=False)
    write_scenes(data / "fog_test", TEST_SCENES, random, foggy=True, labelled=True)

    scores = {}
    for title, cfg in configs.items():
        print(f"\nTraining {title} for {cfg.SOLVER.MAX_ITER} steps")
        scores[title] = Scores.from_results(run_training(cfg))
    _save_pictures(folder)
    report = write_report([folder / recipe for recipe in RECIPES.values()], folder)
    return DemoResult(scores, folder / "pictures", report)


def _checked_configs(folder: Path, seed: int, overrides: list[Any]) -> dict[str, CfgNode]:
    """Both runs' configs. A mistake in the second shows now, and not once the first has been trained."""
    if "OUTPUT_DIR" in overrides[::2]:
        raise InputError("Give the demo's folder with --output, not OUTPUT_DIR.")
    data = folder / "data"
    common = ["SEED", seed, "DATASETS.TRAIN", data / "clear.json", "DATASETS.TRAIN_IMAGES", data / "clear"]
    common += ["DATASETS.TEST", data / "fog_test.json", "DATASETS.TEST_IMAGES", data / "fog_test"]
    common += ["DATASETS.TARGET", data / "fog", *overrides]
    configs = {}
    for title, recipe in RECIPES.items():
        configs[title] = get_config(f"demo/{recipe}.yaml", [*common, "OUTPUT_DIR", folder / recipe])
        tree = as_tree(configs[title])
        check_methods_start(tree, phase_starts(tree))
    return configs


def _save_pictures(folder: Path) -> None:
    device, models = checked_device(default_device()), []
    for title, recipe in RECIPES.items():
        weights = folder / recipe / FINAL
        models.append(NamedModel.from_checkpoint(title, read_checkpoint(weights), str(weights), device))
    labelled = load_labelled(str(folder / "data/fog_test.json"))
    comparison = Comparison(models, labelled.class_names)
    save_figures(map(comparison.figure, labelled.records[:PICTURES]), folder / "pictures")
