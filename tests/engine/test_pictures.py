from pathlib import Path

import pytest
import torch
from detectron2.config import LazyCall
from detectron2.engine import HookBase
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aqt
from aqt.engine import run_training
from tests import tiny


def test_tensorboard_gets_pictures_and_training_stays_the_same(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("aqt.inspection.pictures_hook.IMAGES", 1)
    common = {"MODEL.DETECTOR.DROPOUT": 0.1, "SOLVER.MAX_ITER": 5, "SOLVER.BURN_IN": 2, "DATASETS.TEST": ()}
    for name, period in (("plain", 0), ("drawn", 2)):
        settings = tiny.run_settings(scenes, tmp_path / name) | common | {"VIS_PERIOD": period}
        settings["DATASETS.TEST_IMAGES"] = ()
        run_training(aqt.get_config("small/plus.yaml", tiny.pairs(settings)), console=False)

    plain, drawn = (tiny.saved(tmp_path / name) for name in ("plain", "drawn"))
    torch.testing.assert_close(drawn["model"], plain["model"], rtol=0, atol=0)
    assert not EventAccumulator(str(tmp_path / "plain")).Reload().Tags()["images"]
    events = EventAccumulator(str(tmp_path / "drawn")).Reload()
    steps = {tag: [image.step for image in events.Images(tag)] for tag in events.Tags()["images"]}
    assert steps == {"detections/target_1": [1, 3, 4], "attention/target_1": [3, 4]}
    assert "domain_accuracy/space" in events.Tags()["scalars"]


class Counting(HookBase):
    def __init__(self, file):
        self.file = Path(file)

    def after_train(self):
        self.file.write_text(str(self.trainer.iter))


def test_a_lazy_config_adds_its_own_hook(scenes, tmp_path):
    tree = aqt.config.to_lazy(tiny.run_config(scenes, tmp_path / "run", {"SOLVER.MAX_ITER": 2}))
    tree.train.hooks.append(LazyCall(Counting)(file=str(tmp_path / "steps.txt")))
    run_training(tree, console=False)
    assert (tmp_path / "steps.txt").read_text() == "2"
    tree.train.hooks = ["pictures"]
    with pytest.raises(aqt.InputError, match=r"train\.hooks takes"):
        run_training(tree, resume=True, console=False)
