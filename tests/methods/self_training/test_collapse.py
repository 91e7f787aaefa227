import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances

from aqt.engine import run_training
from aqt.methods.self_training.collapse import SOUND, Health
from aqt.methods.self_training.thresholds import Thresholds
from tests import tiny


def severity(*later, first=3.0):
    health = Health()
    for detections, agreement in [(first, 0.7)] * 40 + list(later):
        result = health.update(
            {"sure_detections": detections, "agreement": agreement, "sure_source_detections": 8}, images=2
        )
    return result


@pytest.mark.parametrize("later", [[(7, 0.8)], [(2.5, 0.6)], [(10, 0.7), (7, 0.7)]])
def test_a_teacher_that_improves_or_wavers_is_sound(later):
    assert severity(*later)[0] < SOUND


def test_a_target_that_is_crowded_or_empty_from_the_start_is_sound():
    assert severity((35, 0.7), first=30)[0] < SOUND and severity((0, 0), first=0.1)[0] < SOUND


@pytest.mark.parametrize(
    ("later", "finding"),
    [((28, 0.7), "rose from 8.0 to 28.0"), ((0.3, 0.7), "fell from 3.0"), ((3, 0.2), "70% to 20%")],
)
def test_each_kind_of_collapse_is_named(later, finding):
    assert severity(later)[0] >= 1 and finding in severity(later)[1]


def test_a_collapse_stops_the_run_and_delivers_the_last_sound_teacher(scenes, tmp_path, monkeypatch):
    severities = iter([0, 0.5, 0, 0.5, 0.7, 1])
    monkeypatch.setattr(Health, "update", lambda *_: (next(severities), "labels multiplied"))
    settings = {"SOLVER.MAX_ITER": 50, "SOLVER.CHECKPOINT_PERIOD": 1}
    results = run_training(tiny.run_config(scenes, tmp_path, tiny.PLUS | tiny.only() | settings))
    final = tiny.saved(tmp_path)
    assert final["iteration"] == 5 and "labels multiplied" in final["stopped"] and "AP50" in results["bbox"]
    torch.testing.assert_close(final["model"], tiny.saved(tmp_path, "model_0000003.pth")["model"], rtol=0, atol=0)
    run_training(tiny.run_config(scenes, tmp_path, tiny.PLUS | tiny.only() | settings), resume=True)
    assert tiny.saved(tmp_path)["stopped"] == final["stopped"] and (tmp_path / "results.json").exists()
    torch.testing.assert_close(tiny.learned(tmp_path), {"model": final["model"]} | final["trainer"], rtol=0, atol=0)
    assert tiny.logged(tmp_path, "pseudo_labels/car") and 0 <= tiny.logged(tmp_path, "agreement")[-1] <= 1


@pytest.mark.parametrize(("source_rate", "target_rate"), [(0.6, 1.5), (7, 7), (7, 0.7), (2, 12)])
def test_a_teacher_that_does_not_change_never_collapses(source_rate, target_rate):
    def scene(rate):
        count = random.poisson(random.exponential(rate))  # Real counts are this uneven.
        boxes, classes = (
            Boxes(torch.arange(count)[:, None] * 9.0 + torch.tensor([0, 0, 8, 8])),
            torch.zeros(count).long(),
        )
        found = Instances((1, 1), pred_boxes=boxes, pred_classes=classes, scores=torch.tensor(random.beta(2, 1, count)))
        return found, Instances((1, 1), gt_boxes=boxes, gt_classes=classes)[torch.tensor(random.random(count) < 0.93)]

    for seed in range(3):
        random, health = np.random.default_rng(seed), Health()
        thresholds = Thresholds(1, precision=0.95, doubt_precision=0.5, max_labels=0.25)
        for step in range(300):
            thresholds.add_target(thresholds.count_target([scene(target_rate)[0]]))
            if step < 12 or step % 6 == 0:
                thresholds.add_source(thresholds.count_source(*zip(scene(source_rate), strict=True)))
            source, target = map(float, thresholds.sure_rates())
            signals = {"sure_detections": target, "sure_source_detections": source, "agreement": 0.7}
            assert health.update(signals, images=1)[0] < 1
