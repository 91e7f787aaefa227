"""docs/extending.md, done as it is written."""

import re
import shlex
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from detectron2.modeling import build_model

import aqt
from aqt.config import dump_config, to_lazy
from aqt.engine import run_training
from aqt.engine.building import as_tree
from aqt.meta_arch import StepTotals
from aqt.runtime.settings import AMOUNT, setting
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


def test_doubtful_boxes_are_not_learned_by_a_detector_that_cannot_ignore_them(folder):
    model = build_model(aqt.get_config(folder / "toy.yaml", ["MODEL.DETECTOR.NUM_CLASSES", 3]))
    sample = tiny.source_image(3)
    labels = sample["instances"]
    labels.doubtful = torch.tensor([True, False, True])
    totals = StepTotals(boxes=1, images=1)
    losses = [model([{"image": sample["image"], "pseudo_labels": each}], totals) for each in (labels, labels[1:2])]
    assert losses[0]["loss_pseudo_labels"] == losses[1]["loss_pseudo_labels"]


def test_a_value_that_a_recipe_states_outlasts_the_choice_of_a_detector(tmp_path):
    (tmp_path / "wide.yaml").write_text("MODEL.DETECTOR.WIDTH: 256")
    assert aqt.get_config(tmp_path / "wide.yaml", ["MODEL.DETECTOR.NAME", "Toy"]).MODEL.DETECTOR.WIDTH == 256
    with pytest.raises(aqt.InputError, match="first import the module"):
        aqt.get_config(tmp_path / "wide.yaml", ["MODEL.DETECTOR.NAME", "Other", "MODEL.DETECTOR.SIZE", 1])


def test_lists_and_choices_are_checked_also_under_another_detector_s_key(folder, monkeypatch):
    class ListSettings(toy_detector.ToySettings):
        levels: tuple = setting(("res4",), "stages", ("res4", "res5"))
        sizes: tuple = setting((0.1, 0.3), "anchors", AMOUNT)

    monkeypatch.setattr(toy_detector.Toy, "settings_class", ListSettings)
    tree = as_tree(aqt.get_config(folder / "toy.yaml", ["MODEL.DETECTOR.LEVELS", "['res4', 'res5']"]))
    assert (tree.model.detector.levels, tree.model.detector.sizes) == (["res4", "res5"], [0.1, 0.3])
    for name, wrong, message in (
        ("levels", ["typo"], "Use one of: res4, res5"),
        ("sizes", [1, -1], "0 or more, not -1"),
    ):
        edited = deepcopy(tree)
        edited.model.detector[name] = wrong
        with pytest.raises(aqt.InputError, match=message):
            as_tree(edited)


def test_the_page_s_labeller_trains_a_run_and_cannot_join_a_finished_one(scenes, trained, tmp_path):
    def recipe(with_labeller, folder):
        tree = to_lazy(tiny.run_config(scenes, tmp_path / folder, tiny.PLUS | {"SOLVER.MAX_ITER": 1}))
        if with_labeller:
            example = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[-1]
            exec(example.replace("larger", str(trained)), {"train": tree.train})
        return tree

    for with_labeller in (False, True):
        run_training(recipe(with_labeller, str(with_labeller)), console=False)
    losses = [tiny.logged_losses(tmp_path / folder)["loss_pseudo_labels"] for folder in ("False", "True")]
    assert losses[0] != losses[1]
    with pytest.raises(aqt.InputError, match=r"trained without train\.teacher\.labeller"):
        run_training(recipe(True, "False"), resume=True, console=False)
