"""docs/extending.md, done as it is written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from detectron2.modeling import build_model

import aqt
from aqt.config import dump_config, to_lazy
from aqt.engine import run_training
from tests import tiny
from tests.conftest import REPOSITORY
from tests.detectors import toy_detector

PAGE = (REPOSITORY / "docs/extending.md").read_text()
FILES = dict(re.findall(r"This is `([\w.]+)`[^`]*```\w+\n(.*?)```", PAGE, re.DOTALL))
QUICK = ["SOLVER.MAX_ITER", "4", "SOLVER.IMS_PER_BATCH", "2", "DATALOADER.NUM_WORKERS", "0"]


@pytest.fixture
def folder(scenes, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for name, original in {"day.json": "clear.json", "day": "clear", "night": "fog"}.items():
        (tmp_path / name).symlink_to(scenes / original)
    return tmp_path


def test_the_page_shows_the_detector_that_the_tests_use():
    assert FILES["toy_detector.py"] == Path(toy_detector.__file__).read_text()


def test_its_commands_train_and_export_a_new_detector(folder):
    train, export = (shlex.split(line)[1:] for line in re.findall(r"^python my_aqt.*", PAGE, re.MULTILINE))
    for command in (train + QUICK, export):
        subprocess.run([sys.executable, *command], cwd=folder, check=True)
    assert {"loss_box", "loss_space", "loss_channel", "loss_pseudo_labels"} <= set(tiny.logged_losses(folder / "run"))
    assert (folder / "toy.onnx").is_file()
    predictor = aqt.Predictor(folder / "run/model_final.pth")
    assert predictor.model.detector.settings == toy_detector.ToySettings(num_classes=2, box_weight=2)


def test_it_learns(folder):
    data = {
        "DATASETS.TRAIN": folder / "day.json",
        "DATASETS.TRAIN_IMAGES": folder / "day",
        "OUTPUT_DIR": folder / "run",
    }
    source_only = {"MODEL.TEACHER.LABEL_WEIGHT": 0, "INPUT.STRONG.RESTYLE": 0, "INPUT.STRONG.COLOUR": 0} | tiny.only()
    settings = data | source_only | {"SOLVER.MAX_ITER": 200, "DATALOADER.NUM_WORKERS": 0, "SOLVER.IMS_PER_BATCH": 2}
    run_training(aqt.get_config(folder / "toy.yaml", tiny.pairs(settings)), console=False)
    losses = tiny.logged(folder / "run", "total_loss")
    assert losses[-1] < losses[0] / 2


def test_one_line_declares_a_setting(folder):
    cfg = aqt.get_config(folder / "toy.yaml")
    assert (cfg.MODEL.DETECTOR.WIDTH, to_lazy(cfg).model.detector.box_weight) == (32, 2)
    assert "BOX_WEIGHT" in dump_config(cfg) and "BOX_WEIGHT" not in dump_config(aqt.get_config("foggy/aqt.yaml"))
    with pytest.raises(aqt.InputError, match="DeformableDETR has no such setting"):
        run_training(aqt.get_config("foggy/aqt.yaml", ["MODEL.DETECTOR.BOX_WEIGHT", 1]))


def test_instance_alignment_needs_a_decoder(folder):
    cfg = aqt.get_config(folder / "toy.yaml", ["MODEL.ADAPTATION.INSTANCE_WEIGHT", 1, "MODEL.DETECTOR.NUM_CLASSES", 1])
    with pytest.raises(aqt.InputError, match="INSTANCE_WEIGHT to 0"):
        build_model(cfg)


def test_its_weights_load_by_class_name_or_not_at_all(folder, monkeypatch):
    saved, model = (build_model(aqt.get_config(folder / "toy.yaml", ["MODEL.DETECTOR.NUM_CLASSES", 2])) for _ in "ab")
    torch.save({"model": saved.state_dict()}, folder / "toy.pth")
    model.class_names = ["car", "person"]
    aqt.load_weights(model, folder / "toy.pth", ["person", "car"])
    assert model.detector.classifier.weight.equal(saved.detector.classifier.weight.flip(0))
    monkeypatch.delattr(toy_detector.Toy, "classifiers")
    with pytest.raises(aqt.InputError, match="must keep their order"):
        aqt.load_weights(model, folder / "toy.pth", ["person", "car"])
