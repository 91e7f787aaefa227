"""Trains source-only and AQT on the synthetic scenes, and compares them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from tabulate import tabulate

from aqt.config import get_config
from aqt.data.catalog import load_labelled
from aqt.data.images import read_image
from aqt.demo.scenes import CLASS_NAMES, write_scenes
from aqt.engine import run_training
from aqt.engine.output import check_empty
from aqt.inference import Predictor
from aqt.visualization.detections import draw_boxes, side_by_side

RECIPES = {"source only": "source_only", "AQT": "aqt"}
TRAINING_SCENES, TEST_SCENES, PICTURES = 600, 200, 6
SCORE_THRESHOLD = 0.4


def run_demo(output: Path, seed: int, overrides: Sequence[Any] = ()) -> dict[str, dict[str, float]]:
    """Write scenes, both runs and pictures under `output`. Prints and returns each model's scores in fog."""
    check_empty(output)
    data = output / "data"
    common = ["SEED", seed, "DATASETS.TRAIN", data / "clear.json", "DATASETS.TRAIN_IMAGES", data / "clear"]
    common += ["DATASETS.TEST", data / "fog_test.json", "DATASETS.TEST_IMAGES", data / "fog_test"]
    common += ["DATASETS.TARGET", data / "fog", *overrides]
    configs = {
        title: get_config(f"demo/{recipe}.yaml", [*common, "OUTPUT_DIR", output / recipe])
        for title, recipe in RECIPES.items()
    }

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
    return scores


def _save_pictures(output: Path) -> None:
    (output / "pictures").mkdir()
    predictors = {title: Predictor(output / recipe / "model_final.pth") for title, recipe in RECIPES.items()}
    for record in load_labelled(str(output / "data/fog_test.json")).records[:PICTURES]:
        image = read_image(record["file_name"])
        truth = Instances(
            image.shape[:2],
            pred_boxes=Boxes(torch.tensor([entry["bbox"] for entry in record["annotations"]])),
            pred_classes=torch.tensor([entry["category_id"] for entry in record["annotations"]]),
        )
        shown = {"ground truth": truth}
        for title, predictor in predictors.items():
            found = predictor(image)
            shown[title] = found[found.scores > SCORE_THRESHOLD]
        panels = {title: draw_boxes(image, instances, CLASS_NAMES, scale=2) for title, instances in shown.items()}
        side_by_side(panels).save(output / "pictures" / Path(record["file_name"]).name)
