import errno
import json
import shutil
import signal

import cv2
import numpy as np
import pytest
from PIL import Image

import aqt
from aqt.cli import main
from aqt.data.catalog import list_images, load_labelled


@pytest.fixture
def predict(trained, tmp_path):
    def run(images, *options):
        weights = ["--weights", trained / "model_final.pth"]
        main(["predict", *map(str, [*weights, "--images", images, "--output", tmp_path / "out", *options])])
        return json.loads((tmp_path / "out/predictions.json").read_text())

    return run


def test_predict_on_a_folder(predict, trained, scenes, tmp_path):
    shutil.copytree(scenes / "fog", tmp_path / "in/night")
    Image.open(scenes / "fog/0001.png").resize((90, 131)).save(tmp_path / "in/Ä.JPG")
    expected = aqt.Predictor(trained / "model_final.pth")(tmp_path / "in/Ä.JPG")
    threshold = expected.scores[2:4].mean().item()

    entries = [entry for entry in predict(tmp_path / "in", "--threshold", threshold) if entry["file_name"] == "Ä.JPG"]

    assert len(entries) == 3 and list(entries[0]) == ["file_name", "category", "score", "bbox"]
    x0, y0, x1, y1 = expected.pred_boxes.tensor[0].tolist()
    assert entries[0]["bbox"] == pytest.approx([x0, y0, x1 - x0, y1 - y0], abs=0.01)
    assert entries[0]["category"] == ["car", "person"][expected.pred_classes[0]]
    assert Image.open(tmp_path / "out/Ä.JPG").size == (90, 131)
    assert len(list((tmp_path / "out/night").iterdir())) == 5


def test_predict_on_one_image_with_nothing_found(predict, scenes, tmp_path):
    assert predict(scenes / "fog/0001.png", "--threshold", 1, "--no-draw") == []
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["predictions.json"]


def test_predict_on_a_video(predict, scenes, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "drive.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (224, 128))
    for _ in range(3):
        writer.write(np.full((128, 224, 3), (200, 100, 0), np.uint8))
    writer.release()
    entries = predict(tmp_path / "drive.avi", "--threshold", 0)
    assert {(entry["file_name"], entry["frame"]) for entry in entries} == {("drive.avi", n) for n in range(3)}
    drawn = cv2.VideoCapture(str(tmp_path / "out/drive.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (3, 10)
    blue, _, red = np.median(drawn.read()[1], axis=(0, 1))
    assert blue > red + 50


def test_an_unreadable_image_is_named_and_the_rest_is_kept(predict, scenes, tmp_path):
    shutil.copytree(scenes / "fog", tmp_path / "in")
    (tmp_path / "in/0002.png").write_bytes((scenes / "fog/0002.png").read_bytes()[:999])
    with pytest.raises(SystemExit, match=r"0002\.png"):
        predict(tmp_path / "in", "--threshold", 0, "--no-draw")
    assert len({entry["file_name"] for entry in json.loads((tmp_path / "out/predictions.json").read_text())}) == 4


def test_a_picture_that_the_disk_has_no_room_for_is_named_and_removed(predict, scenes, tmp_path, monkeypatch):
    def save_a_part(_, path, **options):
        path.write_bytes(b"\x89PNG")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", save_a_part)
    with pytest.raises(SystemExit, match=r"0001\.png: cannot save the drawn copy: .*No space"):
        predict(scenes / "fog/0001.png")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["predictions.json"]


@pytest.mark.parametrize(("stop", "options"), [(signal.SIGINT, []), (signal.SIGTERM, ["--no-draw"])])
def test_an_interrupted_predict_keeps_what_it_found(predict, scenes, tmp_path, monkeypatch, capsys, stop, options):
    detect, handler = aqt.Predictor.detect, signal.getsignal(stop)

    def interrupted(predictor, samples):
        for found in detect(predictor, samples):
            signal.raise_signal(stop)
            yield found

    monkeypatch.setattr(aqt.Predictor, "detect", interrupted)
    with pytest.raises(SystemExit) as ending:
        predict(scenes / "fog", "--threshold", 0, "--device", "cpu", *options)
    assert ending.value.code == 128 + stop and signal.getsignal(stop) is handler
    assert "incomplete:\n  interrupted after 2 of 5 images" in capsys.readouterr().err
    names = {entry["file_name"] for entry in json.loads((tmp_path / "out/predictions.json").read_text())}
    assert names == {"0001.png", "0002.png"}
    drawn = [] if options else ["drawn_by_aqt.txt", *names]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"predictions.json", *drawn}


def test_drawn_copies_inside_the_images_are_no_input(predict, scenes, tmp_path):
    shutil.copy(scenes / "fog/0001.png", tmp_path)
    predict(tmp_path, "--threshold", 0)
    assert (tmp_path / "out/0001.png").exists() and list_images(str(tmp_path)) == [str(tmp_path / "0001.png")]
    (tmp_path / "out/drawn_by_aqt.txt").unlink()  # as 0.3.1 left it
    assert list_images(str(tmp_path)) == [str(tmp_path / "0001.png")]


def test_predict_reads_web_formats_and_counts_what_it_skips(predict, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    names = {"a.avif", "b.gif", "c.jfif", "d.pgm", "e.tif"}
    for name in names:
        Image.new("L", (199, 1)).save(tmp_path / "in" / name)
    for name in ("f.HEIC", "g.heic", "h.dng", "notes.txt"):
        (tmp_path / "in" / name).touch()
    assert {entry["file_name"] for entry in predict(tmp_path / "in", "--threshold", 0)} == names
    assert {Image.open(tmp_path / "out" / name).size for name in names} == {(199, 1)}
    assert "3 image(s) in formats that aqt cannot read (2 .heic, 1 .dng)" in capsys.readouterr().out


def test_large_images_are_read_again_to_give_the_same_pictures(predict, scenes, tmp_path, monkeypatch):
    expected = predict(scenes / "fog", "--threshold", 0)
    (tmp_path / "out").rename(tmp_path / "kept")
    monkeypatch.setattr("aqt.inference.sources.LARGE_PIXELS", 0)
    assert predict(scenes / "fog", "--threshold", 0) == expected
    assert (tmp_path / "out/0003.png").read_bytes() == (tmp_path / "kept/0003.png").read_bytes()


def test_predict_never_draws_over_its_input(predict, scenes, tmp_path):
    shutil.copytree(scenes / "fog", tmp_path / "out")
    with pytest.raises(SystemExit, match="not an empty folder"):
        predict(tmp_path / "out")


def test_evaluate_repeats_the_run_s_scores(trained, scenes, tmp_path, capsys):
    weights = ["--weights", trained / "model_final.pth", "--precision", "float32", "--device", "cpu"]
    main(["evaluate", *map(str, [*weights, "--data", scenes / "fog.json", "--output", tmp_path])])
    ours, the_run_s = (json.loads((folder / "results.json").read_text())["bbox"] for folder in (tmp_path, trained))
    assert ours == pytest.approx(the_run_s, abs=0.01) and ours["AP50"] > 0
    assert "AP50" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["yolo_polygons", "voc_carla", "coco_roboflow"])
def test_converted_labels_read_back_the_same(shared_data, tmp_path, capsys, name):
    command = ["convert", str(shared_data / "formats" / name), "--output", str(tmp_path / "coco.json")]
    main(command)
    images = capsys.readouterr().out.split("relative to ")[1].strip()
    original, converted = load_labelled(command[1]), load_labelled(command[3], images)
    assert (converted.class_names, converted.box_counts()) == (original.class_names, original.box_counts())
    assert [record["file_name"] for record in converted.records] == [record["file_name"] for record in original.records]
    with pytest.raises(SystemExit, match="exists already"):
        main(command)
