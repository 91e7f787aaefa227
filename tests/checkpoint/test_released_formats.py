"""Files that a release wrote open in every later one. Never regenerate them: add one for each new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import aqt
from aqt.engine import run_training
from tests import tiny

FILE = Path(__file__).parent / "released" / "format_1.pth"
RECORDED = json.loads(FILE.with_suffix(".json").read_text())


def test_it_predicts_what_it_did():
    image = np.random.RandomState(0).randint(0, 256, (48, 64, 3), dtype=np.uint8)
    found = aqt.Predictor(FILE, device="cpu", precision="float32")(image)
    assert found.scores[:3].tolist() == pytest.approx(RECORDED["scores"], abs=1e-5)
    assert found.pred_boxes.tensor[0].tolist() == pytest.approx(RECORDED["best_box"], abs=1e-2)


def test_its_run_resumes(scenes, tmp_path):
    shutil.copy(FILE, tmp_path)
    (tmp_path / "last_checkpoint").write_text(FILE.name)
    run_training(tiny.run_config(scenes, tmp_path, RECORDED["settings"] | {"SOLVER.MAX_ITER": 11}), resume=True)
    assert {state["step"].item() for state in tiny.saved(tmp_path)["trainer"]["optimizer"].values()} == {11}
