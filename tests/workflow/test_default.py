"""The default of `aqt adapt` from files to its result, with a tiny backbone and a tiny partner."""

import html
import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import aqt
from aqt.engine import run_training
from aqt.labellers import DetectorLabeller
from tests import tiny
from tests.detectors.tiny_dino import save_backbone

SHARES = [0.4, 0.0], [0.5, 0.0]


@pytest.fixture(scope="module")
def options(scenes, tmp_path_factory):
    """A tiny detector cannot earn its trust, so it is given."""
    folder = tmp_path_factory.mktemp("default")
    save_backbone(folder / "backbone", "v3")
    detr = tiny.VARIANTS["detr"] | {"SOLVER.MAX_ITER": 1, "INPUT.MIN_SIZE_TEST": 80} | tiny.only()
    run_training(tiny.run_config(scenes, folder / "partner", detr), console=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aqt.workflow.checking.choose_shares", lambda *_: SHARES)
        yield {
            "source": scenes / "clear.json",
            "source_images": scenes / "clear",
            "target": scenes / "fog",
            "val": scenes / "fog.json",
            "val_images": scenes / "fog",
            "output": folder / "run",
            "backbone": folder / "backbone",
            "fuse_with": folder / "partner/model_final.pth",
            "device": "cpu",
            "steps": 80,
            "overrides": {
                "INPUT.MIN_SIZE_TRAIN": 96,
                "MODEL.DETECTOR.WIDTH": 32,
                "FEATURE_CACHE.DIR": folder / "cache",
            },
        }


@pytest.fixture(scope="module")
def run(options):
    return aqt.adapt(**options)


def test_every_way_to_score_it_gives_the_fusion_s_score(run, options, tmp_path):
    untouched, source_only = run.verdict.comparisons
    assert run.scores.ap50 > 0 and tiny.saved(options["output"])["aqt_format"] == 2
    assert untouched.measured.mean.after == pytest.approx(run.scores.ap50)
    assert source_only.measured.mean.before == pytest.approx(run.baseline_scores.ap50)
    scores = aqt.evaluate(run.weights, data=options["val"], images=options["val_images"], device="cpu")
    overrides = {"MODEL.WEIGHTS": run.weights, "OUTPUT_DIR": tmp_path}
    again = aqt.train(run.weights.with_name("config.yaml"), eval_only=True, overrides=overrides).scores[0]
    assert scores.ap == pytest.approx(run.scores.ap, abs=0.2) and again.ap == pytest.approx(run.scores.ap, abs=0.2)


def test_predict_keeps_each_class_by_its_own_threshold(run, scenes, tmp_path):
    image = scenes / "fog/0001.png"
    predictor = aqt.Predictor(run.weights)
    assert predictor.thresholds == run.verdict.thresholds
    found = predictor(image)
    fifth_car = float(found.scores[found.pred_classes == 0][4:6].mean())
    torch.save(tiny.saved(run.weights.parent) | {"thresholds": {"car": fifth_car, "person": 1}}, tmp_path / "own.pth")
    aqt.predict(tmp_path / "own.pth", images=image, output=tmp_path / "found", no_draw=True)
    assert [box["category"] for box in json.loads((tmp_path / "found/predictions.json").read_text())] == ["car"] * 5
    assert len(aqt.Predictor(tmp_path / "own.pth").confident(found)) == 5


@pytest.mark.parametrize("share", [None, 1.0])
def test_the_export_holds_the_fusion_and_the_thresholds(run, tmp_path, share):
    checkpoint = tiny.saved(run.weights.parent)
    if share:  # The partner works alone.
        shares = {"car": share, "person": share}
        checkpoint["partner"] |= {"score_shares": shares, "corner_shares": shares}
    torch.save(checkpoint, tmp_path / "model.pth")
    aqt.export(tmp_path / "model.pth", output=tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    image = np.random.default_rng(0).integers(0, 256, (90, 150, 3), np.uint8)
    found = aqt.Predictor(tmp_path / "model.pth", device="cpu", precision="float32")(image)
    assert session.run(None, {"images": image[None]})[1][0, :5] == pytest.approx(found.scores[:5].numpy(), abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]) == [*run.verdict.thresholds.values()]


def test_it_serves_as_a_labeller(run):
    (found,) = DetectorLabeller(aqt.Predictor(run.weights, device="cpu").model)([tiny.target_image((48, 64))])
    assert len(found) and found.image_size == (48, 64)


def test_the_report_opens_with_the_verdict_and_has_no_empty_section(run):
    sections = run.report.read_text().split("<section")[1:]
    summary = html.unescape(sections[0])
    assert all(comparison.sentence() in summary for comparison in run.verdict.comparisons)
    assert "threshold to deploy" in summary and "6 labelled images" in summary and summary.count("<img") == 2
    assert "Features by domain" not in "".join(sections)  # Without an alignment, no model runs again.
    assert all(re.search("<(img|table|pre|p)[ >]", section) for section in sections)


def test_a_resume_keeps_the_partner_and_a_longer_run_is_checked_again(run, options, tmp_path):
    folder = shutil.copytree(options["output"], tmp_path / "run")
    aqt.train(folder / "config.yaml", resume=True, overrides={"OUTPUT_DIR": folder})
    for key in ("thresholds", "model"):
        torch.testing.assert_close(tiny.saved(folder)[key], tiny.saved(options["output"])[key], rtol=0, atol=0)
    assert aqt.Predictor(folder / "model_final.pth").model.partner
    alone = aqt.adapt(**options | {"output": folder, "resume": True, "fuse_with": "none", "baseline": False})
    scored = aqt.evaluate(alone.weights, data=options["val"], images=options["val_images"], device="cpu")
    assert alone.scores.ap == pytest.approx(scored.ap, abs=0.2) and not alone.verdict.comparisons
    longer = aqt.adapt(
        **options | {"output": folder, "resume": True, "steps": 82, "fuse_with": "none", "baseline": True}
    )
    assert [each.rival for each in longer.verdict.comparisons] == ["training on the source alone"]
    assert tiny.saved(folder)["aqt_format"] == 1 and "partner" not in tiny.saved(folder)


@pytest.mark.parametrize(
    "damage", [{"score_shares": {"car": 0.5}}, {"corner_shares": {"car": 2, "person": 0}}, {"preprocessing": 1}]
)
def test_a_damaged_partner_is_named(run, tmp_path, damage):
    checkpoint = tiny.saved(run.weights.parent)
    torch.save(checkpoint | {"partner": checkpoint["partner"] | damage}, tmp_path / "model.pth")
    with pytest.raises(aqt.InputError, match="is a damaged checkpoint"):
        aqt.Predictor(tmp_path / "model.pth")
