import json
import shutil

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import aqt
from aqt.config import to_lazy
from aqt.data.catalog import load_labelled
from aqt.demo.scenes import write_scenes
from aqt.engine import run_evaluation, run_training
from aqt.engine.data_checks import check_held_out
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
    scores = (tmp_path / "results.json").read_text()
    run_evaluation(tiny.run_config(scenes, tmp_path, settings))
    assert [(tmp_path / f"results.previous{n}.json").read_text() for n in ("", 2)] == ["earlier", scores]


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
    write_scenes(tmp_path / "data/clear", 2, np.random.default_rng(1), foggy=False, labelled=True)
    sets = {"DATASETS.TEST": [scenes / "fog.json", tmp_path / "data/clear.json"]}
    sets["DATASETS.TEST_IMAGES"] = [scenes / "fog", tmp_path / "data/clear"]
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
    settings = {"SOLVER.BURN_IN": 3, "SOLVER.MAX_ITER": 4, "SOLVER.CHECKPOINT_PERIOD": 3}
    run_training(tiny.run_config(scenes, tmp_path / "aqt", settings))
    adapted = tiny.saved(tmp_path / "aqt", "model_0000002.pth")["model"]
    assert all(value.equal(adapted[key]) for key, value in tiny.saved(tmp_path / "source_only")["model"].items())


def test_a_burn_in_that_holds_nothing_back_may_cover_the_run(scenes, tmp_path):
    run_training(tiny.run_config(scenes, tmp_path, tiny.only() | {"SOLVER.BURN_IN": 9, "INPUT.STRONG.START": 9}))
    assert tiny.saved(tmp_path)["iteration"] == 2


def test_a_share_that_has_passed_stays_at_its_step_in_a_longer_run(scenes, tmp_path):
    shares = {"SOLVER.BURN_IN": 0.5, "INPUT.STRONG.START": 0.5, "INPUT.STRONG.COLOUR": 1, "SOLVER.STEPS": []}
    for steps in (2, 4, 8):
        run_training(tiny.run_config(scenes, tmp_path / "longer", shares | {"SOLVER.MAX_ITER": steps}), resume=True)
    as_steps = {"SOLVER.BURN_IN": 1, "INPUT.STRONG.START": 1, "SOLVER.MAX_ITER": 8}
    run_training(tiny.run_config(scenes, tmp_path / "whole", shares | as_steps))
    assert_same_weights(tmp_path / "longer", tmp_path / "whole")


def test_a_run_cannot_be_ended_within_its_burn_in(finished, scenes, tmp_path):
    shutil.copy(finished[0] / "model_0000001.pth", tmp_path)
    shorter = RESUMABLE | {"SOLVER.MAX_ITER": 2, "SOLVER.BURN_IN": 0.5}
    with pytest.raises(aqt.InputError, match="would never start"):
        run_training(tiny.run_config(scenes, tmp_path, shorter), resume=True)


@pytest.mark.parametrize("kind", [lambda cfg: cfg, to_lazy], ids=["yaml", "lazy"])
def test_a_finished_run_keeps_its_settings_and_its_scores(scenes, tmp_path, kind):
    def resume(settings):
        run_training(kind(tiny.run_config(scenes, tmp_path / "run", {"SOLVER.MAX_ITER": 1} | settings)), resume=True)

    resume({})
    for settings in ({"DATASETS.TARGET": scenes / "clear"}, {"SOLVER.BASE_LR": 1}, tiny.only("space")):
        with pytest.raises(aqt.InputError, match="is finished, and was trained with"):
            resume(settings)
    scores = (tmp_path / "run/results.json").read_text()
    labels = shutil.copy(scenes / "fog.json", tmp_path / "other.json")
    resume({"DATASETS.TEST": labels, "DATASETS.TARGET": scenes / "clear/../fog"})
    assert (tmp_path / "run/results.previous.json").read_text() == scores
    assert "other.json" in (tmp_path / "run/results.json").read_text()


def test_training_labels_without_boxes_are_refused(scenes, tmp_path):
    labels = json.loads((scenes / "clear.json").read_text())
    labels["annotations"] = [box | {"iscrowd": 1} for box in labels["annotations"]]
    (tmp_path / "crowds.json").write_text(json.dumps(labels))
    with pytest.raises(aqt.InputError, match="no boxes to learn from"):
        run_training(tiny.run_config(scenes, tmp_path, {"DATASETS.TRAIN": tmp_path / "crowds.json"}))


def test_a_test_image_that_is_a_training_image_is_refused(scenes, tmp_path):
    images = shutil.copytree(scenes / "fog", tmp_path / "fog")
    shutil.copy(scenes / "clear/0004.png", images / "0002.png")
    with pytest.raises(aqt.InputError, match=r"1 of the 5 .*fog/0002\.png is the training image .*clear/0004\.png"):
        run_training(tiny.run_config(scenes, tmp_path / "run", {"DATASETS.TEST_IMAGES": images}))


def test_a_copy_in_another_format_is_a_training_image_but_a_foggy_one_is_not(scenes, tmp_path):
    training = load_labelled(str(scenes / "clear.json"), str(scenes / "clear")).records
    image = Image.open(training[2]["file_name"])
    image.save(tmp_path / "copy.bmp")
    image.point(lambda value: value // 2 + 100).save(tmp_path / "foggy.png")
    check_held_out([training[2] | {"file_name": str(tmp_path / "foggy.png")}], training, "")
    with pytest.raises(aqt.InputError, match=r"copy\.bmp is the training image .*0003\.png"):
        check_held_out([training[2] | {"file_name": str(tmp_path / "copy.bmp")}], training, "")


def test_images_that_differ_are_told_apart_without_reading_them_whole(tmp_path, monkeypatch):
    random, records = np.random.default_rng(0), []
    for number in range(20):
        Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8)).save(tmp_path / f"{number}.tif")
        records.append({"file_name": str(tmp_path / f"{number}.tif"), "annotations": []})
    monkeypatch.delattr("hashlib.file_digest")
    monkeypatch.delattr("aqt.engine.data_checks.read_image")
    check_held_out(records[:10], records[10:], "")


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
        ({"SOLVER.BURN_IN": 3}, "BURN_IN .* is 3, so alignment would never start"),
        (tiny.PLUS | tiny.only() | {"SOLVER.BURN_IN": 0.9}, "is 0.9, so the teacher would never start"),
        ({"INPUT.STRONG.COLOUR": 0.5, "INPUT.STRONG.START": 7}, "START .* is 7, so the strong views would never"),
        ({"SOLVER.MOMENTUM": 0.5}, "does not use"),
        ({"SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": "half"}, "bfloat16"),
        ({"MODEL.WEIGHTS": "nowhere/model.pth"}, "no weights file"),
    ],
)
def test_mistakes_are_named_before_training(scenes, tmp_path, settings, message):
    with pytest.raises(aqt.InputError, match=message):
        run_training(tiny.run_config(scenes, tmp_path, settings))
    assert not (tmp_path / "metrics.json").exists()
