"""Files that a release wrote open in every later one. Never regenerate them: add one for each new format or part."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import aqt
from aqt.engine import run_training
from tests import tiny


@pytest.fixture(params=["format_1.pth", "format_1_detr_with_teacher.pth"])
def file(request):
    return Path(__file__).parent / "released" / request.param


@pytest.fixture
def recorded(file):
    return json.loads(file.with_suffix(".json").read_text())


def test_it_predicts_what_it_did(file, recorded):
    image = np.random.RandomState(0).randint(0, 256, (48, 64, 3), dtype=np.uint8)
    found = aqt.Predictor(file, device="cpu", precision="float32")(image)
    assert found.scores[:3].tolist() == pytest.approx(recorded["scores"], abs=1e-5)
    assert found.pred_boxes.tensor[0].tolist() == pytest.approx(recorded["best_box"], abs=1e-2)


def test_its_run_resumes(file, recorded, scenes, tmp_path):
    shutil.copy(file, tmp_path)
    (tmp_path / "last_checkpoint").write_text(file.name)
    run_training(tiny.run_config(scenes, tmp_path, recorded["settings"] | {"SOLVER.MAX_ITER": 11}), resume=True)
    assert {state["step"].item() for state in tiny.saved(tmp_path)["trainer"]["optimizer"].values()} == {11}
    assert tiny.learned(tmp_path)["teaching"].get("steps", 0) == 11 * ("teacher" in file.name)
