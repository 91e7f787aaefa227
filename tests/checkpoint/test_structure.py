"""A checkpoint with wrong content ends in one message."""

from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import torch

import aqt
from aqt.checkpoint import read_checkpoint
from aqt.cli import main

RELEASED = Path(__file__).parent / "released/format_1.pth"
BIAS = "detector.heads.0.classifier.bias"
ABSENT = object()


def changed(folder, keys, value):
    """The released checkpoint with another value under these nested keys."""
    checkpoint = torch.load(RELEASED, weights_only=True)
    parent = reduce(getitem, keys[:-1], checkpoint)
    if value is ABSENT:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value(parent[keys[-1]]) if callable(value) else value
    torch.save(checkpoint, folder / "odd.pth")
    return folder / "odd.pth"


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["aqt_format"], "1", "aqt_format is of type str, not int"),
        (["class_names"], [1, 2], r"class_names\[0\] is of type int"),
        (["class_names"], "car", "class_names is of type str, not list"),
        (["preprocessing"], ABSENT, "preprocessing is missing"),
        (["architecture"], [], "architecture is of type list"),
        (["architecture", "adapters"], {"space": None}, "adapters.space is of type NoneType"),
        (["iteration"], ABSENT, "iteration is missing"),
        (["starts"], {"burn_in": {"setting": 0.5}}, "starts.burn_in.step is missing"),
        (["trainer", "seed"], ABSENT, "trainer.seed is missing"),
        (["trainer", "teaching"], {"steps": 1}, "teaching.student is missing"),
        (["trainer", "optimizer", BIAS, "exp_avg"], torch.zeros(7), "another shape"),
        (["trainer", "optimizer", BIAS, "step"], ABSENT, "step is missing"),
        (["model", 3], torch.zeros(1), "no model's weights"),
        (["model", BIAS], lambda bias: bias * torch.nan, f"{BIAS} holds NaN or infinity"),
        (["model", BIAS], lambda bias: bias + torch.inf, f"{BIAS} holds NaN or infinity"),
        (["model", BIAS], lambda bias: bias.to("meta"), "no dense tensor"),
        (["model", BIAS], lambda bias: bias.to(torch.complex64), "no dense tensor"),
    ],
)
def test_a_wrong_entry_is_named_on_reading(tmp_path, keys, value, message):
    with pytest.raises(aqt.InputError, match=f"odd.pth.*{message}"):
        read_checkpoint(changed(tmp_path, keys, value))


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["architecture"], ABSENT),
        (["architecture", "detector", "heads"], 7),
        (["architecture", "detector", "_target_"], ["DETR"]),
        (["architecture", "detections_per_image"], "all"),
        (["architecture", "detections_per_image"], 0),
        (["architecture", "pixel_std"], [0, 0, 0]),
        (["preprocessing", "augmentations"], [5]),
        (["preprocessing", "augmentations", 0, "short_sides"], [-48]),
        (["preprocessing", "augmentations", 0, "short_sides"], []),
    ],
)
def test_a_model_that_cannot_run_is_refused_on_building(tmp_path, keys, value):
    with pytest.raises(aqt.InputError, match=r"odd\.pth"):
        aqt.Predictor(changed(tmp_path, keys, value), device="cpu")


@pytest.mark.parametrize("command", ["predict", "evaluate", "export", "visualize detections"])
def test_no_command_writes_results_of_nan_weights(scenes, tmp_path, command):
    weights = changed(tmp_path, ["model", BIAS], lambda bias: bias * torch.nan)
    data = {"export": [], "evaluate": ["--data", scenes / "fog.json"]}.get(command, ["--images", scenes / "fog"])
    with pytest.raises(SystemExit, match="NaN or infinity"):
        main([*command.split(), *map(str, ["--weights", weights, "--output", tmp_path / "out", *data])])
    assert not (tmp_path / "out").exists()


def test_detections_that_overflow_are_refused(scenes):
    predictor = aqt.Predictor(RELEASED, device="cpu")
    predictor.model.pixel_std.fill_(1e-38)
    with pytest.raises(aqt.InputError, match="gives detections with NaN"):
        predictor(scenes / "fog/0001.png")


def test_another_program_s_keys_are_left_alone(tmp_path):
    weights = {"stem.conv1.weight": torch.zeros(1)}
    torch.save({"model": weights, "trainer": {"hooks": {}}, "architecture": "resnet"}, tmp_path / "theirs.pth")
    assert list(read_checkpoint(tmp_path / "theirs.pth")) == ["model"]
