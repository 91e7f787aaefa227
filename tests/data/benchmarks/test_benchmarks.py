import io
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from detectron2.data import DatasetCatalog
from PIL import Image

from aqt.data.benchmarks import json_stream
from aqt.data.benchmarks.splits import SPLITS
from aqt.data.catalog import list_images, load_labelled, register_benchmarks
from aqt.runtime.errors import InputError

SIZE = (100, 50)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Run a script of datasets_prep/ on tmp_path."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))

    def run(name, *options):
        monkeypatch.setattr("sys.argv", [name, *options])
        runpy.run_path(str(Path(__file__).parents[3] / "datasets_prep" / f"{name}.py"), run_name="__main__")

    return run


@pytest.fixture
def cityscapes(make_tree):
    ids = np.full(SIZE[::-1], 7, np.uint16)
    ids[5:15, 10:30], ids[8:20, 25:40], ids[40, 99] = 26000, 32001, 33000
    ids[30:35, 0:5], ids[30:35, 10:15] = 26, 29000  # a group of cars, and a caravan
    for scene in ("train/ulm/ulm_1", "train/bonn/bonn_1", "val/lindau/lindau_1"):
        names = [f"leftImg8bit_foggy/{scene}_leftImg8bit_foggy_beta_{beta}.png" for beta in (0.005, 0.02)]
        names += [f"leftImg8bit/{scene}_leftImg8bit.png", f"gtFine/{scene}_gtFine_color.png"]
        folder = make_tree({f"cityscapes/{name}": SIZE for name in names}) / "cityscapes"
        Image.fromarray(ids * ("ulm" not in scene)).save(folder / f"gtFine/{scene}_gtFine_instanceIds.png")
    return folder


def test_cityscapes(cityscapes, prepare, boxes_of, capsys, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in cityscapes.rglob("*")}
    prepare("cityscapes")
    assert before == {path: path.stat().st_mtime_ns for path in cityscapes.rglob("*")}
    assert "motorcycle" in capsys.readouterr().out
    expected = [("car", 10, 5, 30, 15), ("motorcycle", 25, 8, 40, 20), ("bicycle", 99, 40, 100, 41)]
    clear, foggy = load_labelled("cityscapes_train"), load_labelled("foggy_cityscapes_train")
    assert boxes_of(clear) == boxes_of(foggy) == [expected, []]
    assert boxes_of(load_labelled("cityscapes_car_val")) == [expected[:1]]
    assert "beta 0.02" in foggy.protocol and foggy.benchmark == "foggy_cityscapes_train"
    assert json.loads((tmp_path / "aqt/cityscapes_val.json").read_text())["annotations"][0]["area"] == 165
    register_benchmarks()
    assert DatasetCatalog.get("cityscapes_train") == clear.records

    shutil.rmtree(cityscapes / "gtFine")
    shutil.rmtree(tmp_path / "aqt")
    assert list_images("cityscapes_car_train") == [record["file_name"] for record in clear.records]
    assert list_images("foggy_cityscapes_train") == [record["file_name"] for record in foggy.records]
    names = [Path(file).name for file in list_images("foggy_cityscapes_train")]
    assert names == [f"{city}_1_leftImg8bit_foggy_beta_0.02.png" for city in ("bonn", "ulm")]


@pytest.mark.parametrize("pattern", ["ulm*instanceIds.png", "ulm*leftImg8bit.png", "ulm*0.02.png"])
def test_an_incomplete_cityscapes_is_refused(cityscapes, prepare, pattern):
    (file := next(cityscapes.rglob(pattern))).unlink()
    with pytest.raises(SystemExit, match=f"{file.name} is missing"):
        prepare("cityscapes")


def bdd100k_files(form, split):
    names = ("pedestrian", "bicycle", "motorcycle") if form == "2020" else ("person", "bike", "motor")
    box = {"x1": 10, "y1": 5, "x2": 30.5, "y2": 15}
    labels = [{"category": name, "box2d": box} for name in (*names, "other person", "train")]
    labels.append({"category": "lane", "poly2d": []})
    scenes = {"b": ("daytime", None), "a": ("daytime", labels), "c": ("night", labels)}
    files = {f"images/100k/{split}/{'deeper/' * (form == '2020')}{name}.jpg": SIZE for name in scenes}
    frames = []
    for name, (time, objects) in scenes.items():
        attributes = {"attributes": {"timeofday": time}}
        frames.append({"name": f"{name}.jpg", "labels": objects, **attributes})
        if form == "per-image":
            frame = {"name": name, "frames": [{"objects": objects or []}], **attributes}
            files[f"labels/100k/{split}/{name}.json"] = json.dumps(frame)
    if form != "per-image":
        prefix = "det_20/det" if form == "2020" else "bdd100k_labels_images"
        files[f"labels/{prefix}_{split}.json"] = json.dumps(frames, indent=4)
    return {f"bdd100k/{name}": content for name, content in files.items()}


@pytest.mark.parametrize("form", ["2018", "2020", "per-image"])
def test_bdd100k(make_tree, prepare, boxes_of, form):
    root = make_tree(bdd100k_files(form, "train") | bdd100k_files(form, "val"))
    prepare("bdd100k")
    dataset = load_labelled("bdd100k_daytime_val")
    expected = [(name, 10, 5, 31.5, 16) for name in ("person", "bicycle", "motorcycle", "train")]
    assert boxes_of(dataset) == [expected, []]
    assert dataset.unscored == ("train",) and form in dataset.protocol
    for file in root.rglob("*.json"):
        file.unlink()
    assert list_images("bdd100k_daytime_val") == [record["file_name"] for record in dataset.records]


def test_several_bdd100k_forms_need_a_choice(make_tree, prepare):
    make_tree(bdd100k_files("2018", "val") | bdd100k_files("per-image", "val"))
    with pytest.raises(SystemExit, match="--labels 2018 or --labels per-image"):
        prepare("bdd100k")
    prepare("bdd100k", "--labels", "2018")
    assert "2018" in load_labelled("bdd100k_daytime_val").protocol


def test_real_bdd100k_files(shared_data, make_tree, prepare):
    folder = make_tree({"bdd100k/images/100k/val/0a2804db-af7001a6.jpg": (1280, 720)}) / "bdd100k"
    (folder / "labels/100k").mkdir(parents=True)
    (folder / "labels/100k/val").symlink_to(shared_data / "formats/bdd100k_per_image")
    for name in ("labels/det_20", "images/100k/train"):
        (folder / name).symlink_to(shared_data / "formats/bdd100k_2020" / name)
    prepare("bdd100k", "--labels", "2020")
    prepare("bdd100k", "--labels", "per-image")
    assert [Path(file).stem for file in list_images("bdd100k_daytime_train")] == ["0000f77c-6257be58"]
    assert load_labelled("bdd100k_daytime_val").box_counts() == [1, 0, 2, 1, 0, 0, 0, 0]


def test_streaming_crosses_chunks_and_notices_every_cut(monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", 64)
    entries = [{"name": '],"é' * (n % 3), "n": n} for n in range(20)]
    text = json.dumps(entries, indent=1)
    assert list(json_stream.stream_list(io.StringIO(text))) == entries
    for length in range(len(text)):
        with pytest.raises(ValueError, match="JSON"):
            list(json_stream.stream_list(io.StringIO(text[:length])))


def test_sim10k(make_tree, prepare, boxes_of):
    corners = "<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox>"
    files = {}
    for stem, name in (("1", "car"), ("2", "motorbike")):
        files[f"sim10k/VOC2012/JPEGImages/{stem}.jpg"] = SIZE
        files[f"sim10k/VOC2012/Annotations/{stem}.xml"] = (
            f"<annotation><filename>x.jpg</filename><object><name>{name}</name>{corners}</object></annotation>"
        )
    make_tree(files)
    prepare("sim10k")
    dataset = load_labelled("sim10k_train")
    assert boxes_of(dataset) == [[("car", 10, 5, 30, 15)], []]
    assert list_images("sim10k_train") == [record["file_name"] for record in dataset.records]


@pytest.mark.parametrize("name", SPLITS)
def test_a_missing_download_says_what_to_do(prepare, name):
    advice = r"(?s)Expected in .*Download: .*https://.*python datasets_prep/"
    for call in (load_labelled, list_images):
        with pytest.raises(InputError, match=advice):
            call(name)
    with pytest.raises(SystemExit, match=advice):
        prepare(SPLITS[name].download.name)
