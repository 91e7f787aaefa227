"""Adapting, reporting and drawing with a detector that has no transformer and no ResNet."""

import pytest
from PIL import Image

import aqt
from aqt.report.curves import detection_loss
from aqt.report.runs import read_runs
from tests import tiny
from tests.workflow.toy_weights import train_toy


@pytest.fixture(scope="module")
def run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    return aqt.adapt(
        source=scenes / "clear.json",
        target=scenes / "fog",
        val=scenes / "fog.json",
        weights=train_toy(scenes, folder / "start"),
        output=folder / "run",
        steps=4,
        device="cpu",
        overrides={"INPUT.MIN_SIZE_TRAIN": 48, "SOLVER.BURN_IN": 0, "LOG_PERIOD": 1},
    )


def test_it_adapts_without_instance_alignment_and_has_a_whole_report(run):
    losses = tiny.logged_losses(run.weights.parent)
    assert "loss_space" in losses and "loss_instance" not in losses
    page = run.report.read_text()
    for part in ("adapted: backbone", "initial weights: backbone", "space query, layer 1", "Detection loss on the"):
        assert part in page
    assert not any(part in page for part in (": decoder", ": encoder", " drawn: "))
    (read,) = read_runs([run.weights.parent])
    assert detection_loss(read)[3] == pytest.approx(losses["loss_class"] + losses["loss_box"])


def test_every_figure_is_drawn(run, trained, scenes, tmp_path):
    both, domains = [run.weights, trained / "model_final.pth"], {"source": scenes / "clear", "target": scenes / "fog"}
    (features,) = aqt.visualize_features(run.weights, **domains, count=2, output=tmp_path / "features")
    assert Image.open(features).size == (420, 388)
    assert aqt.visualize_detections(both, data=scenes / "fog.json", count=1, output=tmp_path / "detections")
    assert aqt.visualize_attention(run.weights, images=scenes / "fog", count=1, output=tmp_path / "attention")
    config = run.weights.with_name("config.yaml")
    assert aqt.visualize_batches(config, weights=run.weights, count=1, output=tmp_path / "batches")
