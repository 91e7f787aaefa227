"""Unusual data that must just work."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import aqt
from aqt.engine import run_training
from tests import tiny

ORDINARY = {"sizes": [(64, 48)] * 2, "boxes": [2, 2]}
CASES = {
    "some images without boxes": {"boxes": [0, 2], "settings": {"SOLVER.IMS_PER_BATCH": 1}},
    "more boxes than queries": {"boxes": [30, 2]},
    "one image": {"sizes": [(64, 48)], "boxes": [2]},
    "16 pixels": {"sizes": [(16, 16)] * 2, "settings": {"INPUT.MIN_SIZE_TRAIN": 16, "INPUT.MIN_SIZE_TEST": 16}},
    "40 megapixels": {"sizes": [(7750, 5170)], "boxes": [2], "settings": {"SOLVER.MAX_ITER": 1}},
    "panoramas": {"sizes": [(2000, 100), (100, 2000)], "settings": {"INPUT.MAX_SIZE_TRAIN": 100}},
    "batch of 65": {"settings": {"SOLVER.IMS_PER_BATCH": 65, "SOLVER.MAX_ITER": 1, "INPUT.MIN_SIZE_TRAIN": 16}},
}


def write_set(folder, sizes, boxes, categories=(90,), **_):
    (folder / "images").mkdir(parents=True)
    (folder / "inverted").mkdir()  # to test on
    random, images, annotations = np.random.default_rng(0), [], []
    for index, ((width, height), count) in enumerate(zip(sizes, boxes, strict=True)):
        pixels = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
        for name, look in {"images": pixels, "inverted": ImageOps.invert(pixels)}.items():
            look.resize((width, height), Image.Resampling.NEAREST).save(folder / name / f"{index}.jpg")
        images.append({"id": index, "file_name": f"{index}.jpg", "width": width, "height": height})
        for box in random.uniform(0.2, 0.5, (count, 4)) * [width, height, width, height]:
            annotations.append({"id": len(annotations), "image_id": index, "category_id": 90, "bbox": box.tolist()})
    labels = {"images": images, "annotations": annotations}
    (folder / "labels.json").write_text(
        json.dumps(labels | {"categories": [{"id": n, "name": f"c{n}"} for n in categories]})
    )
    labels = dict.fromkeys(("DATASETS.TRAIN", "DATASETS.TEST"), folder / "labels.json")
    images = dict.fromkeys(("DATASETS.TRAIN_IMAGES", "DATASETS.TARGET"), folder / "images")
    return labels | images | {"DATASETS.TEST_IMAGES": folder / "inverted"}


@pytest.mark.parametrize(
    ("case", "variant"), [*((case, "two_stage") for case in CASES), *((case, "detr") for case in list(CASES)[:4])]
)
def test_it_trains_and_predicts(tmp_path, case, variant):
    """Each set also has one class, whose id is 90."""
    case = ORDINARY | CASES[case]
    settings = tiny.PLUS | tiny.VARIANTS[variant] | {"SOLVER.MAX_ITER": 2, "SOLVER.IMS_PER_BATCH": len(case["sizes"])}
    settings |= write_set(tmp_path, **case) | case.get("settings", {})
    results = run_training(tiny.run_config(tmp_path, tmp_path / "run", settings), console=False)
    assert 0 <= results["bbox"]["AP50-c90"] <= 100
    assert tiny.saved(tmp_path / "run")["trainer"]["skipped_steps"] == 0
    found = aqt.Predictor(tmp_path / "run/model_final.pth")(tmp_path / "images/0.jpg")
    assert found.image_size == case["sizes"][0][::-1] and found.pred_boxes.tensor.isfinite().all()


def test_the_score_says_which_classes_were_averaged(tmp_path):
    settings = write_set(tmp_path, **ORDINARY, categories=(90, 7))
    results = run_training(tiny.run_config(tmp_path, tmp_path / "run", settings), console=False)
    assert "AP50-c7" not in results["bbox"] and results["bbox"]["AP50"] == results["bbox"]["AP50-c90"]
    assert json.loads((tmp_path / "run/results.json").read_text())["not_averaged"] == {"c7": "no labelled boxes"}
