import json
import shutil

import pytest
import torch
from PIL import Image

import aqt
from aqt.cli import main
from aqt.engine import run_training
from aqt.workflow import budget, choices
from aqt.workflow.estimate import Speed
from aqt.workflow.plan import Plan
from aqt.workflow.planner import make_plan
from aqt.workflow.running import run_plan
from aqt.workflow.survey import Data, Labels, Survey
from tests import tiny

QUICK = ["--device", "cpu", "--steps", "2", "INPUT.MIN_SIZE_TRAIN", "48", "SOLVER.AMP.ENABLED", "False"]


def adapt(scenes, output, *more):
    data = ["--source", scenes / "clear.json", "--source-images", scenes / "clear", "--target", scenes / "fog"]
    main([str(item) for item in ("adapt", *data, "--output", output, *more)])


def test_from_files_to_a_model_a_baseline_a_report_and_a_config_that_reruns(
    scenes, trained, tmp_path, capsys, monkeypatch
):
    run, more = tmp_path / "run", ["--weights", trained / "model_final.pth", "--baseline"]
    monkeypatch.chdir(scenes)
    adapt(scenes, run, *more, "--val", "fog.json", "--val-images", "fog", *QUICK, "SOLVER.BURN_IN", "0")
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
    monkeypatch.setattr("aqt.workflow.running.write_report", lambda *_: "")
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


def test_a_dry_run_downloads_and_writes_nothing(scenes, tmp_path, capsys, monkeypatch, no_timing):
    monkeypatch.delattr("aqt.checkpoint.hub.fetch")
    adapt(scenes, tmp_path / "run", "--dry-run", *QUICK)
    printed = capsys.readouterr().out
    assert "dino/plus.yaml, from facebook/dinov2-base" in printed and "fused with facebook/detr-resnet-50" in printed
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
        (["--source-images", "."], "no --source of its own"),
        (["--val", "a.json", "--val", "b.json"], "--val is given twice, as a.json and as b.json"),
        (["--steps", "5", "SOLVER.MAX_ITER", "6"], "MAX_ITER is given twice"),
        (
            ["--dry-run", "--model", "detr", "--steps", "5", "SOLVER.BURN_IN", "5"],
            "alignment and the teacher would never start",
        ),
        (["--model", "detr", "MODEL.WEIGHTS", ""], "whole detector"),
        (["--dry-run", "DATASETS.HELD_OUT", "0"], "this run has none"),
        (["--time", "5"], "a time with its unit"),
        (["--time", "5m", "--steps", "5"], "only one of them"),
        (["--fuse-with", "missing.pth"], "no weights file"),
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


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("aqt.workflow.running.write_report", lambda *_: "")


@pytest.fixture
def no_timing(monkeypatch):
    monkeypatch.setattr("aqt.workflow.planner.measure_speed", lambda *_: Speed(2, 0.03, 2))


@pytest.fixture
def start(trained, no_report, no_timing):
    """The options of a quick run."""
    return ["--weights", trained / "model_final.pth", *QUICK]


def write_yolo(folder, images):
    """One image of trucks and cars, which the layout shows."""
    (folder / "images/train").mkdir(parents=True)
    (folder / "labels/train").mkdir(parents=True)
    shutil.copy(images / "0001.png", folder / "images/train")
    (folder / "labels/train/0001.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.1 0.1")
    (folder / "data.yaml").write_text("train: images/train\nnames: [truck, Car]")
    return folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "log.txt"}


def test_repeated_sources_and_targets_are_pooled(scenes, tmp_path, capsys, no_report, no_timing):
    yolo = write_yolo(tmp_path / "yolo", scenes / "fog")
    more = ["--source", yolo, "--target", scenes / "clear", "--target", scenes / "fog", "--model", "small"]
    adapt(scenes, tmp_path / "run", *more, *QUICK, "MODEL.WEIGHTS", "")
    boxes = len(json.loads((scenes / "clear.json").read_text())["annotations"]) + 2
    printed, datasets = capsys.readouterr().out, aqt.get_config(tmp_path / "run/config.yaml").DATASETS
    assert f"7 images, {boxes} boxes of car, person, truck" in printed and "target      11 images" in printed
    assert f"source {yolo}: it has no class person" in printed
    assert ((f"{scenes}/clear.json", str(yolo)), (f"{scenes}/clear", "")) == (datasets.TRAIN, datasets.TRAIN_IMAGES)
    assert (f"{scenes}/fog", f"{scenes}/clear") == datasets.TARGET
    assert tiny.saved(tmp_path / "run")["class_names"] == ["car", "person", "truck"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--source A --source-images a --source B --source-images b", [("A", "a"), ("B", "b")]),
        ("--source A --source B --source-images a --source-images b", [("A", "a"), ("B", "b")]),
        ("--source A --source B --source-images b --source C", [("A", ""), ("B", "b"), ("C", "")]),
        ("--source-images a --source A", [("A", "a")]),
    ],
)
def test_each_image_folder_goes_to_its_source(monkeypatch, options, expected):
    def stop(data, *_, **__):
        raise SystemExit(data.sources)

    monkeypatch.setattr("aqt.workflow.adapting.make_plan", stop)
    with pytest.raises(SystemExit) as stopped:
        main(["adapt", *options.split(), "--target", "t", "--output", "o"])
    assert stopped.value.code == expected


def test_a_saved_config_adapts_when_it_is_shortened_or_lengthened(scenes, tmp_path, start):
    adapt(scenes, tmp_path / "run", *start[:4], "--steps", 10, *start[6:])
    assert tiny.learned(tmp_path / "run")["teaching"]["steps"] == 3
    train = ["train", "--config-file", f"{tmp_path}/run/config.yaml"]
    main([*train, "MODEL.DEVICE", "cpu", "SOLVER.MAX_ITER", "3", "OUTPUT_DIR", f"{tmp_path}/short"])
    assert tiny.learned(tmp_path / "short")["teaching"]["steps"] == 1
    assert "loss_space" in tiny.logged_losses(tmp_path / "short")
    main([*train, "--resume", "MODEL.DEVICE", "cpu", "SOLVER.MAX_ITER", "16"])
    assert tiny.learned(tmp_path / "run")["teaching"]["steps"] == 9


def test_a_refused_resume_changes_nothing(scenes, tmp_path, start):
    data, run = shutil.copytree(scenes, tmp_path / "data"), tmp_path / "run"
    other = shutil.copytree(data / "fog", tmp_path / "other")
    adapt(data, run, *start)
    before = files_in(run)
    source = ["--source", data / "clear.json", "--source-images", data / "clear", "--output", run, "--resume"]
    for more, message in (
        (["--target", other], "finished, and was trained with DATASETS.TARGET"),
        (["--target", data / "fog", "--target", other], "finished, and was trained with 6 source images"),
        (["--target", data / "fog", "SOLVER.BASE_LR", 1], "finished, and was trained with SOLVER.BASE_LR"),
        (["--target", data / "fog", "DATASETS.HELD_OUT", 0], "finished, and was trained with DATASETS.HELD_OUT"),
        (["--target", data / "fog", "--steps", 1], "past SOLVER.MAX_ITER"),
        (["--target", data / "fog", "--steps", 4, "MODEL.WEIGHTS", ""], "cannot change on --resume"),
    ):
        with pytest.raises(SystemExit, match=message):
            main([str(item) for item in ("adapt", "--device", "cpu", *source, *more)])
        assert files_in(run) == before
    adapt(shutil.move(data, tmp_path / "moved"), run, "--resume", "--device", "cpu")
    assert (f"{tmp_path}/moved/fog",) == aqt.get_config(run / "config.yaml").DATASETS.TARGET


def test_a_plan_goes_on_from_its_first_stage_that_is_not_done(scenes, tmp_path, start, monkeypatch):
    run, val, trained = tmp_path / "run", ["--val", scenes / "fog.json", "--val-images", scenes / "fog"], []

    def training(cfg, **options):
        trained.append(cfg.OUTPUT_DIR)
        if len(trained) == 2:
            raise KeyboardInterrupt
        run_training(cfg, **options)

    monkeypatch.setattr("aqt.workflow.running.run_training", training)
    with pytest.raises(SystemExit):
        adapt(scenes, run, "--baseline", *val, *start)
    stages = json.loads((run / "plan.json").read_text())["stages"]
    assert [(each["name"], each["done"]) for each in stages] == [
        ("train", True),
        ("baseline", False),
        ("check", False),
        ("report", False),
    ]
    (run / "plan.txt").write_text("my notes")
    adapt(scenes, run, *val, "--resume", "--device", "cpu")
    assert trained == [str(run), str(run / "baseline"), str(run / "baseline")]

    plan = Plan.load(run)
    assert all(stage.done for stage in plan.stages) and plan.survey.size == (128, 224)
    expected = json.loads((run / "baseline/results.json").read_text())["bbox"]["AP50"]
    assert run_plan(plan).baseline_scores.ap50 == expected and len(trained) == 3


def test_a_run_that_an_older_release_saved_resumes(scenes, tmp_path, start):
    """Such a run has no plan.json, its burn-in is a step, and its checkpoint does not say when that ended."""
    run, options = tmp_path / "run", [*start, "SOLVER.BURN_IN", "0.5"]
    adapt(scenes, run, *options)
    (run / "plan.json").unlink()
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("BURN_IN: 0.5", "BURN_IN: 1.0"))
    torch.save({key: value for key, value in tiny.saved(run).items() if key != "starts"}, run / "model_final.pth")
    with pytest.raises(SystemExit, match=r"is small/plus\.yaml, so --model"):
        adapt(scenes, run, "--resume", "--model", "detr")
    adapt(scenes, run, "--resume", *options)
    adapt(scenes, run, "--resume", "--device", "cpu", "--steps", 4)
    assert tiny.learned(run)["teaching"]["steps"] == 3 and Plan.load(run).recipe == "small/plus.yaml"


def test_a_baseline_folder_that_is_a_link_is_refused(scenes, trained, tmp_path, start):
    (tmp_path / ".lock").touch()
    (tmp_path / "baseline").symlink_to(trained)
    with pytest.raises(SystemExit, match="baseline is a symbolic link"):
        adapt(scenes, tmp_path, "--baseline", "--resume", *start)


def test_validation_images_that_are_source_images_are_refused(scenes, tmp_path):
    copy = shutil.copytree(scenes, tmp_path / "copy")
    with pytest.raises(SystemExit, match="6 of the 6 validation images are also labelled training images"):
        adapt(scenes, tmp_path / "run", "--val", copy / "clear.json", "--val-images", copy / "clear", "--dry-run")


def test_a_source_without_boxes_is_refused(scenes, tmp_path):
    copy = shutil.copytree(scenes, tmp_path / "copy")
    labels = json.loads((copy / "clear.json").read_text())
    labels["annotations"] = [box | {"iscrowd": 1} for box in labels["annotations"]]
    (copy / "clear.json").write_text(json.dumps(labels))
    with pytest.raises(SystemExit, match=r"clear\.json has no boxes"):
        adapt(copy, tmp_path / "run", "--dry-run")


def test_the_plan_counts_what_was_clipped_or_skipped(scenes, tmp_path, start):
    copy = shutil.copytree(scenes, tmp_path / "copy")
    labels = json.loads((copy / "clear.json").read_text())
    labels["annotations"][0]["bbox"] = [200, 100, 40, 40]
    (copy / "clear.json").write_text(json.dumps(labels))
    Image.new("RGB", (8, 8)).save(copy / "fog/photo.tga")
    adapt(copy, tmp_path / "run", *start)
    notes = (tmp_path / "run/plan.txt").read_text().split("Notes on the data:")[1].splitlines()
    assert any(f"source {copy}/clear.json: 1 box" in line and "clipped" in line for line in notes)
    assert any(f"target {copy}/fog: 1 " in line and "TGA" in line for line in notes)


@pytest.mark.parametrize("device", [[], ["--device", "cpu"], ["MODEL.DEVICE", "cpu"]])
def test_the_plan_says_why_it_leaves_a_gpu_unused(scenes, tmp_path, capsys, monkeypatch, no_timing, device):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("aqt.workflow.planner.why_no_gpu", lambda: "The driver is too old.")
    adapt(scenes, tmp_path / "run", "--dry-run", *device)
    assert ("This runs on the CPU. The driver is too old." in capsys.readouterr().out) == (not device)


def test_a_time_budget_chooses_the_backbone_and_the_length(scenes, tmp_path, monkeypatch):
    def speed(cfg, *_):
        return Speed(cfg.MODEL.DETECTOR.VIT_WIDTH**2 / 768**2 * 2, 0.1, 2)

    monkeypatch.setattr("aqt.workflow.planner.measure_speed", speed)
    data = Data([Labels(str(scenes / "clear.json"), str(scenes / "clear"))], [str(scenes / "fog")])
    short, long = (make_plan(data, tmp_path / "run", seconds=seconds, device="cpu") for seconds in (120, 600))
    for plan, seconds, size in ((short, 120, "small"), (long, 600, "base")):
        assert 0.9 * seconds < budget.OVERHEAD + sum(stage.seconds for stage in plan.stages) <= seconds
        assert plan.stages[0].settings["MODEL"]["WEIGHTS"] == f"facebook/dinov2-{size}"
    with pytest.raises(aqt.InputError, match="the shortest plan takes about"):
        make_plan(data, tmp_path / "run", seconds=10, device="cpu")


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
    assert [choices.choose_model(crowd, "aqt", on_gpu) for on_gpu in (False, True)] == ["small", "full"]
    assert choices.choose_model(crowd, "plus", False) == "dino"
    assert choices.choose_queries(crowd, 60) == {"MODEL.DETECTOR.QUERIES": 240, "TEST.DETECTIONS_PER_IMAGE": 240}
    few, many = (choices.choose_schedule(survey((9, 9), 1, images), "detr", True, 3) for images in (10, 2000))
    assert few["SOLVER.MAX_ITER"] < many["SOLVER.MAX_ITER"] and few["SOLVER.IMS_PER_BATCH"] == 6
