import shutil

import pytest
import torch

import aqt
from aqt.cli import main
from aqt.engine import run_training
from aqt.planning import choices
from aqt.planning.survey import Survey
from tests import tiny

QUICK = ["--device", "cpu", "--steps", "2", "INPUT.MIN_SIZE_TRAIN", "48"]
QUICK += ["SOLVER.AMP.ENABLED", "False", "SOLVER.BURN_IN", "0"]


def adapt(scenes, output, *more):
    data = ["--source", scenes / "clear.json", "--source-images", scenes / "clear", "--target", scenes / "fog"]
    main([str(item) for item in ("adapt", *data, "--output", output, *more)])


def test_from_files_to_a_model_a_baseline_a_report_and_a_config_that_reruns(
    scenes, trained, tmp_path, capsys, monkeypatch
):
    run, more = tmp_path / "run", ["--weights", trained / "model_final.pth", "--baseline"]
    monkeypatch.chdir(scenes)
    adapt(scenes, run, *more, "--val", "fog.json", "--val-images", "fog", *QUICK)
    printed = capsys.readouterr().out
    for part in ("6 images", "small/plus.yaml", "2 steps", "minute", "AP50, source only", "AP50, adapted"):
        assert part in printed
    assert aqt.Predictor(run / "model_final.pth").class_names == ["car", "person"] and (run / "report.html").is_file()
    assert "loss_pseudo_labels" in tiny.logged_losses(run)
    assert not {"loss_pseudo_labels", "loss_space"} & set(tiny.logged_losses(run / "baseline"))

    monkeypatch.chdir(tmp_path)
    main(["train", "--config-file", str(run / "config.yaml"), "OUTPUT_DIR", "again", "MODEL.DEVICE", "cpu"])
    torch.testing.assert_close(tiny.saved(tmp_path / "again")["model"], tiny.saved(run)["model"], rtol=0, atol=0)
    with pytest.raises(SystemExit, match="holds a run already"):
        adapt(scenes, run, *QUICK)


def test_a_detr_adapts_from_yolo_labels_and_resumes_its_own_plan(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("aqt.report.write_report", lambda *_: "")
    run_training(tiny.run_config(scenes, tmp_path / "detr", tiny.VARIANTS["detr"] | {"SOLVER.MAX_ITER": 1}))
    shutil.copytree(scenes / "clear", tmp_path / "yolo/images/train")
    (tmp_path / "yolo/labels/train").mkdir(parents=True)
    (tmp_path / "yolo/labels/train/0001.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.1 0.1")
    (tmp_path / "yolo/data.yaml").write_text("train: images/train\nnames: [Person, Car]")
    command = ["adapt", "--source", f"{tmp_path}/yolo", "--target", f"{scenes}/fog", "--output", f"{tmp_path}/run"]
    main([*command, "--weights", f"{tmp_path}/detr/model_final.pth", *QUICK, "SOLVER.BURN_IN", "0.5"])
    moved = shutil.move(tmp_path / "detr", tmp_path / "moved")
    main([*command, "--resume", "--device", "cpu", "--steps", "4", "--weights", f"{moved}/model_final.pth"])
    final, cfg = tiny.saved(tmp_path / "run"), aqt.get_config(tmp_path / "run/config.yaml")
    assert final["class_names"] == ["Person", "Car"] and final["architecture"]["detector"]["_target_"] == "DETR"
    assert final["trainer"]["teaching"]["steps"] == 3 and cfg.INPUT.MIN_SIZE_TEST == 48
    with pytest.raises(SystemExit, match="cannot change on --resume"):
        main([*command, "--resume", "--method", "aqt"])
    main([*command, "--resume", "--device", "cpu", "--steps", "5", "INPUT.MIN_SIZE_TRAIN", "64"])
    assert aqt.get_config(tmp_path / "run/config.yaml").INPUT.MIN_SIZE_TEST == 64


def test_a_dry_run_downloads_and_writes_nothing(scenes, tmp_path, capsys, monkeypatch):
    monkeypatch.delattr("aqt.checkpoint.location._download")
    adapt(scenes, tmp_path / "run", "--dry-run", *QUICK)
    assert "detr/plus.yaml, from facebook/detr-resnet-50" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()


def test_a_dry_run_refuses_weights_for_other_classes(scenes, trained, tmp_path):
    torch.save(tiny.saved(trained) | {"class_names": ["cat", "dog"]}, tmp_path / "pets.pth")
    with pytest.raises(SystemExit, match="is for the classes cat, dog"):
        adapt(scenes, tmp_path / "run", "--dry-run", "--weights", tmp_path / "pets.pth", *QUICK)


def test_every_broken_image_is_named_before_training(scenes, tmp_path):
    copy = shutil.copytree(scenes, tmp_path / "scenes")
    for name in ("clear/0002.png", "fog/0004.png"):
        (copy / name).write_bytes((copy / name).read_bytes()[:999])
    with pytest.raises(SystemExit, match=r"(?s)clear/0002\.png.*fog/0004\.png"):
        adapt(copy, tmp_path / "run", *QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["SOLVER.BASE_RL", "1"], "Did you mean"),
        (["DATASETS.TRAIN", "other.json"], "its own option"),
        (["--steps", "0"], "1 or more"),
        (["--device", "cuda:99"], "GPUs"),
        (["--val-images", "."], "needs --val"),
        (["--model", "detr", "MODEL.WEIGHTS", ""], "whole detector"),
        (["--weights", "missing.pth"], "no weights file"),
    ],
)
def test_mistakes(scenes, tmp_path, more, message):
    with pytest.raises(SystemExit, match=message):
        adapt(scenes, tmp_path / "run", *more)


def test_a_folder_with_other_files_is_left_alone(scenes, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="not an empty folder"):
        adapt(scenes, tmp_path, "--resume", *QUICK)


def survey(size, small_box, images=1000, crowded=20):
    return Survey(["car"], images, images, 0, images, crowded, size, small_box)


@pytest.mark.parametrize(
    ("size", "small_box", "on_gpu", "expected"),
    [
        ((288, 512), 14, False, [432, 768]),  # enlarged, as far as a CPU affords
        ((5170, 7750), 100, True, [843, 1264]),
        ((640, 480), 200, False, [427, 320]),  # large objects need few pixels
        ((100, 2000), 20, False, [129, 2576]),
    ],
)
def test_the_image_size_follows_the_data_and_the_hardware(size, small_box, on_gpu, expected):
    settings = choices.choose_sizes(survey(size, small_box), "detr", on_gpu)
    assert settings["INPUT.CROP.SIZE"] == expected and settings["INPUT.MIN_SIZE_TEST"] == min(expected)


def test_the_model_and_the_schedule_follow_the_data_and_the_hardware():
    crowd = survey((288, 512), 14, crowded=150)
    assert [choices.choose_model(crowd, on_gpu) for on_gpu in (False, True)] == ["small", "full"]
    assert choices.choose_queries(crowd, 60) == {"MODEL.DETECTOR.QUERIES": 240, "TEST.DETECTIONS_PER_IMAGE": 240}
    few, many = (choices.choose_schedule(survey((9, 9), 1, images), "detr", True, 3) for images in (10, 2000))
    assert few["SOLVER.MAX_ITER"] < many["SOLVER.MAX_ITER"] and few["SOLVER.IMS_PER_BATCH"] == 6
