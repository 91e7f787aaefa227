import json
import shutil

import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aqt
from aqt.config import to_lazy
from aqt.data.catalog import load_labelled
from aqt.engine import run_evaluation, run_training
from tests import tiny

RANDOM = {"MODEL.DETECTOR.DROPOUT": 0.1, "INPUT.CROP.ENABLED": True, "INPUT.CROP.SIZE": [200, 300]}
RESUMABLE = RANDOM | {"SOLVER.MAX_ITER": 5, "SOLVER.CHECKPOINT_PERIOD": 1, "SOLVER.BURN_IN": 2}
RESUMABLE |= {"SOLVER.CHECKPOINTS_TO_KEEP": 0} | tiny.PLUS


def assert_same_weights(first, second):
    torch.testing.assert_close(tiny.learned(first), tiny.learned(second), rtol=0, atol=0)


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    return output, run_training(tiny.run_config(scenes, output, RESUMABLE))


def test_a_run_leaves_scores_curves_and_a_log(finished):
    output, results = finished
    assert set(results["bbox"]) >= {"AP50", "AP50-car", "AP50-person"}
    assert "AP50" in (output / "results.json").read_text()
    assert "eta:" in (output / "log.txt").read_text()
    curves = EventAccumulator(str(output)).Reload().Tags()["scalars"]
    assert set(curves) >= {"total_loss", "loss_space", "loss_channel", "loss_instance", "lr", "bbox/AP50"}
    assert tiny.saved(output)["class_names"] == ["car", "person"]


def test_the_saved_config_repeats_the_run(finished, tmp_path):
    run_training(aqt.get_config(finished[0] / "config.yaml", ["OUTPUT_DIR", tmp_path, "MODEL.DEVICE", "cpu"]))
    assert_same_weights(finished[0], tmp_path)


def test_a_lazy_config_gives_the_same_run(finished, scenes, tmp_path):
    run_training(to_lazy(tiny.run_config(scenes, tmp_path, RESUMABLE)))
    assert_same_weights(finished[0], tmp_path)


@pytest.mark.parametrize(("step", "workers"), [(0, 0), (1, 0), (2, 2), (4, 0)])
def test_resuming_gives_the_unbroken_run(finished, scenes, tmp_path, step, workers):
    name = f"model_{step:07d}.pth"
    shutil.copy(finished[0] / name, tmp_path)
    (tmp_path / "last_checkpoint").write_text(name)
    run_training(tiny.run_config(scenes, tmp_path, RESUMABLE | {"DATALOADER.NUM_WORKERS": workers}), resume=True)
    assert_same_weights(finished[0], tmp_path)


def test_a_fresh_run_does_not_overwrite_another(finished, scenes):
    with pytest.raises(aqt.InputError, match="--resume"):
        run_training(tiny.run_config(scenes, finished[0]))


def test_evaluation_alone_repeats_the_scores_without_training_data(finished, scenes, tmp_path):
    settings = {
        "MODEL.WEIGHTS": finished[0] / "model_final.pth",
        "DATASETS.TRAIN": "",
        "DATASETS.TRAIN_IMAGES": "",
    }
    (tmp_path / "results.json").write_text("earlier")
    assert run_evaluation(tiny.run_config(scenes, tmp_path, settings)) == finished[1]
    assert (tmp_path / "results.previous.json").read_text() == "earlier"


def test_evaluation_leaves_a_run_s_own_scores_alone(finished, scenes):
    before = (finished[0] / "results.json").read_text()
    other_set = {"DATASETS.TEST": scenes / "clear.json", "DATASETS.TEST_IMAGES": scenes / "clear"}
    run_evaluation(tiny.run_config(scenes, finished[0], other_set), resume=True)
    assert (finished[0] / "results.json").read_text() == before
    assert "clear.json" in (finished[0] / "eval1/results.json").read_text()


def test_names_and_paths_stay_text(scenes, tmp_path):
    name, output = r"\${oc.env:HOME} ${car}", tmp_path / "${run}"
    labels = json.loads((scenes / "clear.json").read_text())
    labels["categories"][0]["name"] = name
    (tmp_path / "${labels}.json").write_text(json.dumps(labels))
    run_training(tiny.run_config(scenes, output, {"DATASETS.TRAIN": tmp_path / "${labels}.json"}))
    assert tiny.saved(output)["class_names"] == [name, "person"]


def test_a_truncated_test_image_is_found_before_training(scenes, tmp_path):
    shutil.copytree(scenes / "fog", tmp_path / "fog")
    (tmp_path / "fog/0003.png").write_bytes((scenes / "fog/0003.png").read_bytes()[:999])
    with pytest.raises(aqt.InputError, match=r"0003\.png"):
        run_training(tiny.run_config(scenes, tmp_path, {"DATASETS.TEST_IMAGES": tmp_path / "fog"}))
    assert not (tmp_path / "metrics.json").exists()


def test_each_test_set_gets_its_own_results(scenes, tmp_path):
    sets = {"DATASETS.TEST": [scenes / "fog.json", scenes / "clear.json"]}
    sets["DATASETS.TEST_IMAGES"] = [scenes / "fog", scenes / "clear"]
    results = run_training(tiny.run_config(scenes, tmp_path, sets | {"SOLVER.MAX_ITER": 1}))
    assert list(results) == ["test0_fog", "test1_clear"]
    assert all((tmp_path / name / "results.json").is_file() for name in results)
    run_training(tiny.run_config(scenes, tmp_path, {"SOLVER.MAX_ITER": 2}), resume=True)
    assert [file.name for file in tmp_path.glob("test*/results*")] == ["results.previous.json"] * 2


def test_a_new_run_sets_aside_the_config_and_the_metrics_that_it_finds(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "config.yaml").write_text("# mine")
    (tmp_path / "metrics.json").write_text('{"iteration": 19, "loss_of_a_failed_run": 1}\n')
    run_training(tiny.run_config(scenes, "~", {"SOLVER.MAX_ITER": 1}))
    assert (tmp_path / "config.previous1.yaml").read_text() == "# mine"
    assert "loss_of_a_failed_run" in (tmp_path / "metrics.previous1.json").read_text()
    assert "loss_of_a_failed_run" not in tiny.logged_losses(tmp_path)


def test_target_labels_change_no_loss(scenes, tmp_path):
    labelled = load_labelled(str(scenes / "fog.json"), str(scenes / "fog")).records
    scrambled = [
        record | {"annotations": other["annotations"]} for record, other in zip(labelled, labelled[::-1], strict=True)
    ]
    deleted = [{"file_name": record["file_name"]} for record in labelled]
    for name, records in {"true": labelled, "scrambled": scrambled, "deleted": deleted}.items():
        DatasetCatalog.register("target_under_test", records.copy)
        MetadataCatalog.get("target_under_test").thing_classes = ["car", "person"]
        try:
            settings = tiny.PLUS | {"DATASETS.TARGET": "target_under_test"}
            run_training(tiny.run_config(scenes, tmp_path / name, settings))
        finally:
            DatasetCatalog.remove("target_under_test")
        assert tiny.logged_losses(tmp_path / name) == tiny.logged_losses(tmp_path / "true")
        assert_same_weights(tmp_path / name, tmp_path / "true")
    assert tiny.logged_losses(tmp_path / "true")["loss_space"] > 0


def test_source_only_and_aqt_share_their_burn_in(scenes, tmp_path):
    run_training(tiny.run_config(scenes, tmp_path / "source_only", tiny.only()))
    run_training(tiny.run_config(scenes, tmp_path / "aqt", {"SOLVER.BURN_IN": 3}))
    adapted = tiny.saved(tmp_path / "aqt")["model"]
    assert all(value.equal(adapted[key]) for key, value in tiny.saved(tmp_path / "source_only")["model"].items())


def test_the_rate_drops_on_schedule(scenes, tmp_path):
    tree = to_lazy(tiny.run_config(scenes, tmp_path, {"SOLVER.STEPS": [2], "SOLVER.BASE_LR": 1e-4}))
    tree.train.log_period = 1
    run_training(tree)
    lines = [json.loads(line) for line in (tmp_path / "metrics.json").read_text().splitlines()]
    assert [line["lr"] for line in lines if "lr" in line] == pytest.approx([1e-4, 1e-4, 1e-5])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DATASETS.TARGET": ""}, "DATASETS.TARGET"),
        ({"DATASETS.TRAIN": "", "DATASETS.TRAIN_IMAGES": ""}, "DATASETS.TRAIN"),
        ({"DATALOADER.SHARED_ORDER": True}, "6 and 5"),
        ({"MODEL.DETECTOR.NUM_CLASSES": 8}, "2 classes"),
        ({"MODEL.DEVICE": "cuda:99"}, "GPUs"),
        ({"MODEL.DETECTOR.DROPOUT": 1}, "DROPOUT .* below 1"),
        ({"SOLVER.MAX_ITER": 0}, "MAX_ITER .* 1 or more"),
        ({"MODEL.RESNETS.RES2_OUT_CHANNELS": 256}, "RES2_OUT_CHANNELS = 64"),
        ({"MODEL.DEVICE": "gpu"}, "cuda"),
        ({"INPUT.RANDOM_FLIP": "Horizontal"}, "horizontal, vertical"),
        ({"INPUT.MIN_SIZE_TEST": -1}, "MIN_SIZE_TEST cannot be negative"),
        ({"INPUT.MIN_SIZE_TRAIN": []}, "at least one"),
        ({"MODEL.RESNETS.OUT_FEATURES": []}, "at least one"),
        ({"INPUT.MIN_SIZE_TRAIN": [64, 48], "INPUT.MIN_SIZE_TRAIN_SAMPLING": "range"}, "smaller size comes first"),
        (RANDOM | {"INPUT.CROP.SIZE": [0.8, 0.8]}, "whole numbers"),
        (RANDOM | {"INPUT.CROP.TYPE": "relative"}, "at most 1"),
        (RANDOM | {"INPUT.CROP.TYPE": "absolute_range", "INPUT.CROP.SIZE": [300, 200]}, "smaller first"),
        ({"SOLVER.STEPS": 1.0}, "no drop"),
        ({"SOLVER.MOMENTUM": 0.5}, "does not use"),
        ({"SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": "half"}, "bfloat16"),
        ({"MODEL.WEIGHTS": "nowhere/model.pth"}, "no weights file"),
    ],
)
def test_mistakes_are_named_before_training(scenes, tmp_path, settings, message):
    with pytest.raises(aqt.InputError, match=message):
        run_training(tiny.run_config(scenes, tmp_path, settings))
    assert not (tmp_path / "metrics.json").exists()
