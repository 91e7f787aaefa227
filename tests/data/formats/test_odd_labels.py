"""Labels as editors and other systems save them, and damaged ones that fuzzing found."""

import io
import json

import pytest

from aqt.data.benchmarks.bdd100k import read_frames
from aqt.data.benchmarks.json_stream import stream_list
from aqt.data.catalog import load_labelled
from aqt.runtime.errors import InputError
from tests.data.formats.test_coco import coco
from tests.data.formats.test_voc import CAR, voc
from tests.data.formats.test_yolo import FLAT, SIZE

NAME = "grün car"


def labels_with_the_class(name):
    return [
        {"a.json": coco(categories=[{"id": 90, "name": name}]), "a.jpg": SIZE},
        FLAT | {"data.yaml": f"names:\n  0: {name}\n  1: {name}"},
        {"a.xml": voc(CAR.replace(" car ", name)), "a.jpg": SIZE},
    ]


@pytest.mark.parametrize(
    "files",
    [files for name in ("gru\u0308n car", "grün\xa0car", "grün  car ") for files in labels_with_the_class(name)],
)
def test_class_names_that_look_alike_are_one_class(make_tree, files):
    dataset = load_labelled(str(make_tree(files)))
    assert dataset.class_names == [NAME] and dataset.match_classes(["bus", "GRU\u0308N \uff43ar"]) == [1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("files", labels_with_the_class(NAME))
def test_windows_encodings(make_tree, files, encoding):
    root = make_tree(files)
    name = next(iter(files))
    (root / name).write_text(files[name], encoding=encoding, newline="\r\n")
    dataset = load_labelled(str(root))
    assert dataset.class_names == [NAME] and dataset.box_counts() == [1]


@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE annotation SYSTEM "voc.dtd">' + voc(),
        voc().replace(">0<", ">\n<"),
        voc().replace(">", ' xmlns="a">', 1),
    ],
)
def test_harmless_xml(make_tree, text):
    assert load_labelled(str(make_tree({"a.xml": text, "a.jpg": SIZE}))).box_counts() == [1]


def test_bdd100k_spellings_and_unknown_categories(make_tree, caplog):
    box = {"x1": 1, "y1": 2, "x2": 3, "y2": 4}
    labels = [{"category": name, "box2d": box} for name in (" Car ", "MOTOR", "car.", "traffic sign")]
    root = make_tree({"a.json": json.dumps([{"name": "a", "attributes": {"timeofday": "Daytime"}, "labels": labels}])})
    (image,) = read_frames(root / "a.json", "", ["daytime"])["daytime"]
    assert [box.class_name for box in image.boxes] == ["car", "motorcycle"]
    assert "1 boxes of unknown categories: 'car.'" in caplog.text


def test_two_lists_in_one_file_are_not_read_as_the_first():
    with pytest.raises(ValueError, match="more follows"):
        list(stream_list(io.StringIO('[{"a": 1}]\n[{"a": 2}]')))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", coco(image={"file_name": "x" * 70000}), r"images\[0\]: neither xxx"),
        ("a.json", coco(image={"file_name": "x/" * 3000}), r"images\[0\]: neither x/x"),
        ("a.json", coco(image={"file_name": "\x1b[32ma\0"}), r"neither \\x1b\[32ma\\x00"),
        ("a.json", coco([], image={"id": float("nan")}), "an id must be"),
        ("a.json", coco([], image={"id": True}), "an id must be"),
        ("a.json", coco(categories=[{"id": 90, "name": "\udc80"}]), r"categories\[0\]: not UTF-8"),
        ("a.json", coco(categories=[{"id": 90, "name": ["car"]}]), "empty or not text"),
        ("data.yaml", 'names: ["\\udc80"]', "data.yaml: not UTF-8"),
        ("data.yaml", 'names: ["\\Uffffffff"]', "data.yaml: not plain YAML"),
        ("data.yaml", "names:\n  0: bus\n  0: car", "'0' is given again in line 3"),
        ("data.yaml", "nc:\xa02\nnames: [bus, car]", "no-break spaces"),
        ("ImageSets/Main/val.txt", "x" * 70000, "File name too long"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_labels_end_in_a_short_message(make_tree, name, text, message):
    with pytest.raises(InputError, match=message) as error:
        load_labelled(str(make_tree(FLAT | {name: text}) / name))
    assert len(str(error.value)) < 1000
