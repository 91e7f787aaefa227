"""Every method and command on a GPU, at its default precision. test_pretend_gpu.py runs these where there is none."""

import json
import math

import pytest
import torch

import aqt
from aqt.cli import main
from tests import tiny

pytestmark = tiny.needs_gpu

ON_GPU = {"MODEL.DEVICE": "cuda", "SOLVER.AMP.ENABLED": True}
# float16 skips a few steps while its loss scale settles.
STEPS = 12 if torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 0) else 2
EVERY_VIEW = {"INPUT.STRONG.RESTYLE": 1, "INPUT.STRONG.COLOUR": 1}
METHODS = {
    "source_only": (tiny.only(), "loss_ce"),
    "aqt": (tiny.only(*tiny.ALIGNMENTS), "loss_channel"),
    "plus": (tiny.PLUS | EVERY_VIEW, "loss_pseudo_labels"),
}


def run(*arguments):
    main([str(item) for item in arguments])


def train(scenes, output, settings, *options):
    settings = ON_GPU | {"SOLVER.MAX_ITER": STEPS} | settings
    run("train", "--config-file", "small/aqt.yaml", *options, *tiny.command_line(scenes, output, settings))


@pytest.fixture(scope="module", params=["two_stage", "detr"])
def weights(request, scenes, tmp_path_factory):
    output = tmp_path_factory.mktemp(request.param)
    train(scenes, output, tiny.PLUS | tiny.VARIANTS[request.param] | {"VIS_PERIOD": 100})
    return output / "model_final.pth"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("variant", ["refinement", "detr"])
def test_a_method_trains_scores_and_resumes(scenes, tmp_path, variant, method):
    settings, loss = METHODS[method]
    settings = settings | tiny.VARIANTS[variant]
    train(scenes, tmp_path, settings)
    train(scenes, tmp_path, settings | {"SOLVER.MAX_ITER": STEPS + 1}, "--resume")
    assert "Training on cuda" in (tmp_path / "log.txt").read_text()
    assert tiny.saved(tmp_path)["iteration"] == STEPS
    assert 0 < tiny.logged_losses(tmp_path)[loss] < math.inf
    assert json.loads((tmp_path / "results.json").read_text())["images"] == 5


def test_a_checkpoint_holds_no_gpu_tensor(weights):
    locations = set()
    torch.load(weights, map_location=lambda storage, location: locations.add(location) or storage)
    assert locations == {"cpu"}


def test_adapt_goes_from_files_to_a_report(scenes, weights, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("aqt.workflow.checking.choose_shares", lambda *_: ([0.5, 0.5], [0.5, 0.5]))
    data = ["--source", scenes / "clear.json", "--source-images", scenes / "clear", "--target", scenes / "fog"]
    data += ["--val", scenes / "fog.json", "--val-images", scenes / "fog"]
    quick = ["--steps", STEPS, "SOLVER.IMS_PER_BATCH", 1, "INPUT.MIN_SIZE_TRAIN", 48, "SOLVER.BURN_IN", 0]
    run("adapt", *data, "--weights", weights, "--fuse-with", weights, "--output", tmp_path, *quick)
    fused = aqt.Predictor(tmp_path / "model_final.pth")
    assert fused.model.partner and len(fused.confident(fused(scenes / "fog/0001.png"))) <= 20
    assert f"cuda, {'float16' if STEPS > 2 else 'bfloat16'}" in capsys.readouterr().out
    assert "data:image/" in (tmp_path / "report.html").read_text()


def test_predict_evaluate_and_visualize(scenes, weights, tmp_path):
    run("predict", "--weights", weights, "--images", scenes / "fog", "--output", tmp_path / "found", "--threshold", 0)
    # Scored against its own boxes, even an untrained model is right.
    labels = json.loads((scenes / "fog.json").read_text())
    images = {image["file_name"]: image["id"] for image in labels["images"]}
    classes = {category["name"]: category["id"] for category in labels["categories"]}
    labels["annotations"] = [
        {"image_id": images[box["file_name"]], "category_id": classes[box["category"]], "bbox": box["bbox"]}
        for box in json.loads((tmp_path / "found/predictions.json").read_text())
    ]
    (tmp_path / "own.json").write_text(json.dumps(labels))
    assert aqt.evaluate(weights, data=tmp_path / "own.json", images=scenes / "fog").ap50 > 80
    config = weights.with_name("config.yaml")
    run("visualize", "batches", "--config-file", config, "--weights", weights, "--count", 1, "--output", tmp_path / "b")
    assert len(list(tmp_path.glob("b/*step_*"))) == 1


@pytest.mark.parametrize("weights", ["detr"], indirect=True)
def test_export(weights, tmp_path):
    pytest.importorskip("onnxruntime")
    run("export", "--weights", weights, "--output", tmp_path / "model.onnx")  # It checks its own boxes.
    assert (tmp_path / "model.onnx").stat().st_size > 1e6


def test_float32_gives_the_boxes_of_the_cpu(scenes, weights):
    image = next((scenes / "fog").iterdir())
    on_gpu = aqt.Predictor(weights, device="cuda", precision="float32")
    seen = []

    def note_settings(*_):
        seen.append((torch.backends.cudnn.allow_tf32, torch.backends.cuda.cudnn_sdp_enabled()))

    on_gpu.model.register_forward_pre_hook(note_settings)
    found, expected = on_gpu(image), aqt.Predictor(weights, device="cpu", precision="float32")(image)
    note_settings()
    assert seen == [(False, False), (True, True)]
    torch.testing.assert_close(found.scores, expected.scores, rtol=0, atol=1e-5)
    torch.testing.assert_close(found.pred_boxes.tensor[0], expected.pred_boxes.tensor[0], rtol=0, atol=1e-2)


@pytest.mark.parametrize("method", ["aqt", "plus"])
def test_the_frozen_backbone_trains_and_scores(scenes, tmp_path, method):
    settings = {key: value for key, value in tiny.run_settings(scenes, tmp_path).items() if key not in tiny.MODEL}
    settings |= ON_GPU | {"MODEL.WEIGHTS": "", "SOLVER.MAX_ITER": STEPS, "SOLVER.IMS_PER_BATCH": 2}
    settings |= {"MODEL.DETECTOR.VIT_LAYERS": 2, "MODEL.DETECTOR.VIT_WIDTH": 48, "INPUT.CROP.ENABLED": True}
    assert aqt.train(f"dino/{method}.yaml", overrides=settings).scores
    assert 0 < tiny.logged_losses(tmp_path)["loss_giou"] < math.inf
