import pytest

from aqt.data.catalog import load_labelled
from aqt.runtime.errors import InputError

SIZE, LINE, BOX = (100, 50), "1 0.2 0.2 0.2 0.2\n", ("car", 10, 5, 30, 15)
NAMES = "names: [bus, car]\n"
FLAT = {"data.yaml": NAMES, "images/a.jpg": SIZE, "labels/a.txt": LINE}
ULTRALYTICS = {
    "data.yaml": "path: /gone\ntrain: images/train\nval: images/val\ntest:\nnames: {1: car, 0: bus}",
    "images/train/a.jpg": SIZE,
    "labels/train/a.txt": LINE,
    "images/val/a.jpg": SIZE,
    "labels/val/a.txt": "",
}
ROBOFLOW = {
    "data.yaml": "train: ../train/images\nval: ../valid/images\n" + NAMES,
    "README.roboflow.txt": "Exported",
    "train/images/a.jpg": SIZE,
    "train/labels/a.txt": LINE,
    "valid/images/a.jpg": SIZE,
    "valid/labels/a.txt": "",
}
LISTED = {**FLAT, "data.yaml": "train: t.txt\n" + NAMES, "t.txt": "data/images/a.jpg", "images/b.jpg": SIZE}


@pytest.mark.parametrize(
    ("files", "path", "images"),
    [
        (FLAT, "", ""),
        (FLAT, "data.yaml", ""),
        (FLAT, "labels", ""),
        (FLAT, "labels", "images"),
        ({**FLAT, "labels/a.txt": "\ufeff\r\n1.0\t.1 .1 .3 .1 .2 .3 \r\n"}, "", ""),
        ({"classes.txt": "bus\ncar\n\n", "a.JPG": SIZE, "a.txt": LINE}, "", ""),
        ({"l/classes.txt": "bus\ncar", "l/x/a.txt": LINE, "photos/x/a.png": SIZE}, "l", "photos"),
        (LISTED, "data.yaml", ""),
        *[(ULTRALYTICS, path, "") for path in ("", "data.yaml", "labels", "labels/train")],
        (ULTRALYTICS, "data.yaml", "images/train"),
        *[(ROBOFLOW, path, "") for path in ("", "data.yaml", "train", "train/labels")],
    ],
)
def test_layouts(make_tree, boxes_of, files, path, images):
    root = make_tree(files)
    dataset = load_labelled(str(root / path), images and str(root / images), split="train")
    assert dataset.class_names == ["bus", "car"] and boxes_of(dataset) == [[BOX]]


@pytest.mark.parametrize("files", [ULTRALYTICS, ROBOFLOW])
@pytest.mark.parametrize("path", ["", "data.yaml"])
def test_splits_are_never_mixed(make_tree, boxes_of, files, path):
    dataset = str(make_tree(files) / path)
    assert boxes_of(load_labelled(dataset, split="val")) == [[]]
    with pytest.raises(InputError, match="several splits"):
        load_labelled(dataset)


def test_an_image_without_a_label_file_stays_in(make_tree, boxes_of):
    assert boxes_of(load_labelled(str(make_tree({**FLAT, "images/b.jpg": SIZE})))) == [[BOX], []]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/a.txt": LINE + "2 .5 .5 .1 .1"}, "a.txt, line 2: class 2 is not one of the 2"),
        ({"labels/a.txt": "1 .5 .5 .1 .1 .9"}, "line 1: expected"),
        ({"labels/a.txt": "1 20 10 20 10"}, "looks like pixels"),
        ({"labels/a.txt": "1 0,5 0,5 0,1 0,1"}, "must be finite numbers"),
        ({"labels/b.txt": LINE}, "b.txt: there is no image"),
        ({"a.xml": "<annotation/>"}, "both Pascal VOC and YOLO"),
        ({"data.yaml": "train: images"}, "data.yaml: 'names' is missing"),
        ({"data.yaml": "names: [a"}, "data.yaml, line 1: not plain YAML: while parsing"),
        ({"data.yaml": "names: {1: a, 2: b}"}, "numbers 0 to 1"),
        ({"data.yaml": "names: !include classes.txt"}, "must be a list"),
    ],
)
def test_mistakes_name_the_entry(make_tree, files, message):
    with pytest.raises(InputError, match=message):
        load_labelled(str(make_tree(FLAT | files)))


def test_yaml_builds_nothing_but_strings(make_tree):
    root = make_tree({**FLAT, "data.yaml": "names: !!python/object/apply:os.path.join [no, 007]"})
    assert load_labelled(str(root)).class_names == ["no", "007"]


@pytest.mark.parametrize("path", ["", "data.yaml", "labels"])
def test_real_polygons(shared_data, path):
    dataset = load_labelled(str(shared_data / "formats/yolo_polygons" / path))
    assert len(dataset.records) == 5 and dataset.box_counts() == [0, 0, 52, 0, 22, 0, 6]
