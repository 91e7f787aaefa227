"""Trains source-only and AQT on the synthetic scenes, and compares them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from aqt.checkpoint import read_checkpoint
from aqt.config import get_config
from aqt.data.catalog import load_labelled
from aqt.demo.scenes import CLASS_NAMES, write_scenes
from aqt.engine import run_training
from aqt.engine.building import as_tree
from aqt.engine.schedule import check_methods_start, phase_starts
from aqt.report import write_report
from aqt.runtime.destinations import check_empty
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device, default_device
from aqt.visualization.comparison import Comparison
from aqt.visualization.figure import save_figures
from aqt.visualization.inspection import NamedModel

RECIPES = {"source only": "source_only", "AQT": "aqt"}
TRAINING_SCENES, TEST_SCENES, PICTURES = 600, 200, 6


def run_demo(output: Path, seed: int, overrides: Sequence[Any] = ()) -> dict[str, dict[str, float]]:
    """Write scenes, both runs, pictures and a report under `output`. Prints and returns each model's scores in fog."""
    if "OUTPUT_DIR" in overrides[::2]:
        raise InputError("Give the demo's folder with --output, not OUTPUT_DIR.")
    check_empty(output)
    data = output / "data"
    common = ["SEED", seed, "DATASETS.TRAIN", data / "clear.json", "DATASETS.TRAIN_IMAGES", data / "clear"]
    common += ["DATASETS.TEST", data / "fog_test.json", "DATASETS.TEST_IMAGES", data / "fog_test"]
    common += ["DATASETS.TARGET", data / "fog", *overrides]
    configs = {
        title: get_config(f"demo/{recipe}.yaml", [*common, "OUTPUT_DIR", output / recipe])
        for title, recipe in RECIPES.items()
    }
    for cfg in configs.values():  # Now, and not once the first run has been trained.
        tree = as_tree(cfg)
        check_methods_start(tree, phase_starts(tree))

    print(f"Drawing street scenes in {data}")
    random = np.random.default_rng(seed)
    write_scenes(data / "clear", TRAINING_SCENES, random, foggy=False, labelled=True)
    write_scenes(data / "fog", TRAINING_SCENES, random, foggy=True, labelled=False)
    write_scenes(data / "fog_test", TEST_SCENES, random, foggy=True, labelled=True)

    scores = {}
    for title, cfg in configs.items():
        print(f"\nTraining {title} for {cfg.SOLVER.MAX_ITER} steps")
        scores[title] = run_training(cfg)["bbox"]
    _save_pictures(output)

    columns = ["AP50", *(f"AP50-{name}" for name in CLASS_NAMES)]
    rows = [[title, *(result[column] for column in columns)] for title, result in scores.items()]
    print("\nTrained on labelled clear scenes, scored in fog:\n")
    print(tabulate(rows, ["", *columns], floatfmt=".1f"))
    print(f"\nPictures: {output / 'pictures'}")
    print(f"Report: {write_report([output / recipe for recipe in RECIPES.values()], output)}")
    return scores


def _save_pictures(output: Path) -> None:
    device, models = checked_device(default_device()), []
    for title, recipe in RECIPES.items():
        weights = output / recipe / "model_final.pth"
        models.append(NamedModel.from_checkpoint(title, read_checkpoint(weights), str(weights), device))
    labelled = load_labelled(str(output / "data/fog_test.json"))
    comparison = Comparison(models, labelled.class_names)
    save_figures(map(comparison.figure, labelled.records[:PICTURES]), output / "pictures")
