"""Each mistake ends before training, with status 1 and a short message on standard error."""

import errno
import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from aqt.cli import COMMANDS, main
from tests import tiny
from tests.conftest import REPOSITORY


@pytest.fixture(scope="module")
def files(scenes, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    labels = (scenes / "clear.json").read_text()
    (folder / "empty_folder").mkdir()
    contents = {
        "empty.json": "",
        "cut.json": labels[:200],
        "animals.json": json.dumps(json.loads(labels)).replace('"car"', '"cat"').replace('"person"', '"dog"'),
        "misspelt.yaml": "_BASE_: small/aqt.yaml\nSOLVER: {BASE_RL: 1}",
        "misspelt.py": "from aqt.configs.lazy.small.aqt import *\ntrain.max_itre = 1",
        "section.py": "from aqt.configs.lazy.small.aqt import *\nmodel.detecter.width = 64",
        "text.pth": "hello",
        "empty.pth": "",
    }
    for name, text in contents.items():
        (folder / name).write_text(text)
    (folder / "cut.pth").write_bytes((trained / "model_final.pth").read_bytes()[:10_000])
    torch.save({"model": {"x": torch.zeros(1)}, "code": os.getcwd}, folder / "code.pth")
    (folder / "trained.pth").symlink_to(trained / "model_final.pth")
    return folder


def message_of(arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(item) for item in arguments])
    assert isinstance(stop.value.code, str) and len(stop.value.code) < 1500  # Python prints it, and exits with 1.
    return stop.value.code


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"SOLVER.BASE_RL": 1}, "Did you mean SOLVER.BASE_LR"),
        ({"DATASETS.TRAIN": "missing.json"}, "missing.json"),
        ({"DATASETS.TRAIN": "empty.json"}, "empty.json"),
        ({"DATASETS.TRAIN": "cut.json"}, "cut.json"),
        ({"DATASETS.TARGET": "empty_folder"}, "empty_folder holds no images"),
        ({"DATASETS.TARGET": "missing"}, "missing: no such"),
        ({"DATASETS.TRAIN": "animals.json"}, "no class in common"),
        *(
            ({"MODEL.WEIGHTS": f"{name}.pth"}, f"{name}.pth is no checkpoint")
            for name in ("text", "empty", "cut", "code")
        ),
        ({"MODEL.WEIGHTS": "trained.pth", "MODEL.DETECTOR.WIDTH": 32}, "do not fit"),
        ({"MODEL.WEIGHTS": "trained.pth"} | tiny.VARIANTS["detr"], "builds a DETR"),
        (
            {"MODEL.WEIGHTS": "trained.pth", "DATASETS.TRAIN": "animals.json", "DATASETS.TEST": ""}
            | {"DATASETS.TEST_IMAGES": ""},
            "is for the classes car, person",
        ),
        ({"MODEL.DETECTOR.NAME": "DETR"}, "DETR has no such setting"),
        ({"MODEL.DETECTOR.NAME": "YOLO"}, "DeformableDETR, DETR"),
        ({"MODEL.TEACHER.LABEL_WEIGHT": 1}, "need a teacher"),
        ({"INPUT.STRONG.RESTYLE": 1.5}, "at most 1"),
        ({"MODEL.DEVICE": "cuda:99"}, "GPUs"),
    ],
)
def test_in_settings_and_files(scenes, files, tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(files)
    arguments = ["train", "--config-file", "small/aqt.yaml", *tiny.command_line(scenes, tmp_path, settings)]
    assert cause in message_of(arguments)
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [("misspelt.yaml", "SOLVER.BASE_LR"), ("misspelt.py", "train.max_iter"), ("section.py", "model.detector?")],
)
def test_in_a_recipe(files, recipe, cause):
    assert f"Did you mean {cause}" in message_of(["train", "--config-file", files / recipe])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --config-file a.yaml --config-file b.yaml", "--config-file is given twice, as a.yaml and as b.yaml"),
        (
            "train --config-file a.yaml DATASETS.TRAIN a DATASETS.TRAIN b",
            "DATASETS.TRAIN is given twice, as a and as b",
        ),
        ("train --config-file a.py train.seed=1 train.seed=2", "train.seed is given twice"),
        ("predict --weights w --images a --output o --images b", "--images is given twice"),
        ("evaluate --weights w --data a --data b", "--data is given twice"),
        ("visualize features --weights w --source a --source b --target t --output o", "--source is given twice"),
        ("visualize attention --weights a --weights b --images i --output o", "--weights is given twice"),
        ("demo --seed 0 --seed 1", "--seed is given twice"),
        ("demo OUTPUT_DIR elsewhere", "with --output"),
    ],
)
def test_no_value_is_dropped_for_a_later_one(arguments, cause):
    assert cause in message_of(arguments.split())


def test_an_option_that_takes_several_values_pools_them(monkeypatch):
    given = []
    monkeypatch.setattr("aqt.cli.visualize.run", lambda arguments: given.extend(arguments.weights))
    main(["visualize", "detections", "--weights", "a", "b", "--output", "o", "--weights", "c", "--output", "o"])
    assert given == ["a", "b", "c"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_permission_error_is_one_message(monkeypatch, name):
    def denied(_):
        raise PermissionError(errno.EACCES, "Permission denied", "/private/file")

    monkeypatch.setattr(COMMANDS[name], "add_arguments", lambda _: None)
    monkeypatch.setattr(COMMANDS[name], "run", denied)
    assert message_of([name]) == "aqt: cannot access /private/file: Permission denied"


@pytest.mark.parametrize(("call", "command"), [("stat", "train --config-file"), ("scandir", "report")])
def test_a_path_that_may_not_be_read_is_not_called_missing(monkeypatch, call, command):
    allowed = getattr(os, call)

    def guarded(path, **options):
        if str(path).endswith("private"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return allowed(path, **options)

    monkeypatch.setattr(os, call, guarded)
    assert message_of([*command.split(), "private"]) == "aqt: private: Permission denied"


def test_a_batch_that_the_processes_cannot_share(scenes, tmp_path):
    arguments = ["train", "--config-file", "small/aqt.yaml", "--num-gpus", 3, *tiny.command_line(scenes, tmp_path)]
    assert "3 processes cannot share a batch of 2" in message_of(arguments)


def test_a_checkpoint_cannot_read_the_environment(trained, tmp_path):
    checkpoint = tiny.saved(trained)
    checkpoint["architecture"]["detector"]["backbone"]["BACKBONE"]["NAME"] = "${oc.env:PATH}"
    torch.save(checkpoint, tmp_path / "model.pth")
    message = message_of(["export", "--weights", tmp_path / "model.pth", "--output", tmp_path / "model.onnx"])
    assert "${oc.env:PATH}" in message and os.environ["PATH"] not in message


def test_no_network_and_no_cached_weights(scenes, tmp_path):
    with socket.socket() as dead_end:  # It is bound but does not listen, so every connection is refused.
        dead_end.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{dead_end.getsockname()[1]}", "HF_HOME": str(tmp_path / "cache")}
        environment = {key: value for key, value in os.environ.items() if not ("HF_" in key or "proxy" in key.lower())}
        settings = tiny.command_line(scenes, tmp_path / "run", {"MODEL.WEIGHTS": "timm/resnet18.tv_in1k"})
        command = [sys.executable, REPOSITORY / "train_net.py", "--config-file", "small/aqt.yaml", *settings]
        ended = subprocess.run(command, env=environment | hub, capture_output=True, text=True, timeout=240)
    assert ended.returncode == 1 and "Without a network" in ended.stderr
    assert "Traceback" not in ended.stderr and "Retrying" not in ended.stderr
