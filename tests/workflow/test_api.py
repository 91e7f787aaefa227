"""What the public functions promise a Python caller."""

import dataclasses
import inspect
import json
import logging
import os
import pickle
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
import torch

import aqt
from aqt.cli import main
from aqt.config import get_config
from aqt.workflow.overrides import override_list
from tests import tiny


def process_state():
    loggers = [logging.root, *map(logging.getLogger, ("aqt", "detectron2", "fvcore"))]
    return {
        "loggers": [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
        "disabled": logging.root.manager.disable,
        "threads": torch.get_num_threads(),
        "gradients": torch.is_grad_enabled(),
        "random": (torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "excepthook": threading.excepthook,
        "environment": dict(os.environ),
        "backend": matplotlib.get_backend(auto_select=False),
    }


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("adapt --source a --target b --output c", "adapt"),
        ("train --config-file a", "train"),
        ("predict --weights a --images b --output c", "predict"),
        ("evaluate --weights a --data b", "evaluate"),
        ("export --weights a --output b", "export"),
        ("convert a --output b", "convert"),
        ("report a", "write_report"),
        ("demo", "run_demo"),
        ("visualize detections --weights a --output b", "visualize_detections"),
        ("visualize attention --weights a --images b --output c", "visualize_attention"),
        ("visualize features --weights a --source b --target c --output d", "visualize_features"),
        ("visualize batches --config-file a --output b", "visualize_batches"),
    ],
)
def test_each_keyword_is_a_flag_with_the_same_default(monkeypatch, command, function):
    parameters = inspect.signature(getattr(aqt, function)).parameters

    def stop(**keywords):
        raise SystemExit(keywords)

    monkeypatch.setitem(vars(aqt), function, stop)
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    keywords = stopped.value.code
    assert set(keywords) == set(parameters)
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty and name not in ("overrides", "source_images"):
            assert keywords[name] == parameter.default, name


def test_training_twice_and_in_a_thread_gives_the_same_and_leaves_the_process_as_it_was(scenes, tmp_path):
    def train(name, workers):
        settings = tiny.run_settings(scenes, tmp_path / name) | {"DATALOADER.NUM_WORKERS": workers}
        return train_function("small/aqt.yaml", overrides=settings)

    train_function = aqt.train  # Its libraries are imported now, and some of them set environment variables.
    with torch.no_grad():
        before = process_state()
        first = train("first", workers=1)
        with ThreadPoolExecutor(1) as pool:
            second = pool.submit(train, "second", workers=0).result()
        assert process_state() == before
    torch.testing.assert_close(tiny.saved(first.output)["model"], tiny.saved(second.output)["model"], rtol=0, atol=0)
    (scores,) = first.scores
    assert scores.ap50 == json.loads((first.output / "results.json").read_text())["bbox"]["AP50"]
    assert list(scores.ap50_by_class) == ["car", "person"] and first.weights.is_file()
    assert pickle.loads(pickle.dumps(first)) == first
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.weights = None


def test_a_failure_leaves_the_process_as_it_was(scenes, tmp_path):
    train, before = aqt.train, process_state()
    with pytest.raises(aqt.InputError, match="no weights file"):
        train("small/aqt.yaml", overrides=tiny.run_settings(scenes, tmp_path) | {"MODEL.WEIGHTS": "missing.pth"})
    assert process_state() == before


def test_a_mistake_in_one_of_several_processes_is_an_input_error(scenes, tmp_path):
    settings = tiny.run_settings(scenes, tmp_path) | {"DATASETS.TARGET": tmp_path / "nowhere"}
    with pytest.raises(aqt.InputError, match="nowhere: no such file"):
        aqt.train("small/aqt.yaml", num_gpus=2, overrides=settings)


ADAPT = {"source": "a", "target": "b", "output": "c"}
PREDICT = {"weights": "a", "images": "b", "output": "c"}


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        ("adapt", ADAPT | {"model": "yolo"}, "--model is 'yolo'. Use one of: dino, detr, small, full"),
        ("adapt", ADAPT | {"method": "best"}, "Use one of: plus, aqt"),
        ("adapt", ADAPT | {"steps": "5"}, "--steps takes a whole number"),
        ("adapt", ADAPT | {"num_gpus": 1.5}, "--num-gpus takes a whole number"),
        ("adapt", ADAPT | {"source": []}, "--source needs at least one"),
        ("adapt", ADAPT | {"target": 3}, "--target takes a path"),
        ("adapt", ADAPT | {"output": None}, "--output takes a path"),
        ("adapt", ADAPT | {"source": ["a", "b"], "source_images": "x"}, "2 --source, but 1 --source-images"),
        ("adapt", ADAPT | {"overrides": "SEED 1"}, "a dict, or a list"),
        ("adapt", ADAPT | {"overrides": ["SEED"]}, "come in pairs"),
        ("adapt", ADAPT | {"overrides": {"SOLVER": {"BASE_RL": 1}}}, "Did you mean SOLVER.BASE_LR"),
        ("predict", PREDICT | {"threshold": "high"}, "from 0 to 1"),
        ("predict", PREDICT | {"threshold": float("nan")}, "from 0 to 1"),
        ("evaluate", {"weights": "a", "data": "b", "precision": "int8"}, "The precision is"),
        ("train", {"config_file": "small/aqt.yaml", "machine_rank": 1}, "less than --num-machines"),
        ("run_demo", {"seed": -1}, "--seed must be 0 or more"),
        ("export", {"weights": None, "output": "a.onnx"}, "--weights takes a path"),
    ],
)
def test_a_wrong_argument_is_an_input_error(tmp_path, monkeypatch, function, keywords, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(aqt.InputError, match=message):
        getattr(aqt, function)(**keywords)
    assert not list(tmp_path.iterdir())


def test_a_dict_overrides_a_lazy_recipe(tmp_path):
    values = {"train.output_dir": tmp_path / "a b,é", "train": {"compile": True}, "optimizer.lr": 1e-5}
    values["dataloader.test.datasets"] = ["x.json", "y=z"]
    tree = get_config("lazy/small/aqt.py", override_list(values, "lazy/small/aqt.py"))
    assert (tree.train.output_dir, tree.train.compile, tree.optimizer.lr) == (str(tmp_path / "a b,é"), True, 1e-5)
    assert tree.dataloader.test.datasets == ["x.json", "y=z"]
