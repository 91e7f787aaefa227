"""Whatever the layout, training and evaluation each get their own images."""

from pathlib import Path

import pytest

from aqt import InputError
from aqt.data.catalog import load_labelled

SIZE, LINE = (40, 20), "0 0.5 0.5 0.2 0.2"
CORNERS = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
XML = f"<annotation><object><name>car</name><bndbox>{CORNERS}</bndbox></object></annotation>"


def yolo(train, val):
    images = {f"{train}/a.jpg": SIZE, f"{val}/b.jpg": SIZE}
    return images | {name.replace("images", "labels").replace(".jpg", ".txt"): LINE for name in images}


def voc(train, val):
    files = {f"VOC2007/ImageSets/Main/{train}.txt": "a", f"VOC2007/ImageSets/Main/{val}.txt": "b"}
    for name in "ab":
        files |= {f"VOC2007/Annotations/{name}.xml": XML, f"VOC2007/JPEGImages/{name}.jpg": SIZE}
    return files


def data_yaml(train, val):
    return f"names: [car]\ntrain: {train}\nval: {val}"


LISTS = {"train.txt": "images/a.jpg", "valid.txt": "images/b.jpg"}
BY_LISTS = yolo("images", "images") | LISTS | {"data.yaml": data_yaml("train.txt", "valid.txt")}
BY_YEARS = yolo("images/t2017", "images/v2017") | {"data.yaml": data_yaml("images/t2017", "images/v2017")}
LAYOUTS = {
    "val in another folder": (
        yolo("day/images/val", "night/images/val") | {"day/data.yaml": data_yaml("images/val", "../night/images/val")},
        "day/data.yaml",
        "",
    ),
    "lists, with the folder given": (BY_LISTS, "data.yaml", "images"),
    "years, with their parent given": (BY_YEARS, "data.yaml", "images"),
    "darknet": (yolo("images", "images") | LISTS | {"obj.names": "car"}, "", ""),
    "trainval and test": (voc("trainval", "test"), "VOC2007", ""),
    "the devkit": (voc("train", "test"), "", ""),
    "lists in other spellings": (voc("Train", "Validation"), "VOC2007", ""),
    "the labels of lists": (BY_LISTS, "labels", ""),
    "the labels of years": (BY_YEARS, "labels", ""),
    "a dataset that has moved": (
        yolo("images/train", "images/val") | {"data.yaml": data_yaml("../old/images/train", "../old/images/val")},
        "data.yaml",
        "",
    ),
    "the annotations": (voc("train", "val"), "VOC2007/Annotations", ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_split_has_its_own_images(make_tree, layout):
    files, labels, images = LAYOUTS[layout]
    root = make_tree(files)
    for split, name in (("train", "a.jpg"), ("val", "b.jpg")):
        dataset = load_labelled(str(root / labels), images and str(root / images), split)
        assert [Path(record["file_name"]).name for record in dataset.records] == [name]
        assert dataset.box_counts() == [1]


def test_an_image_named_like_a_split_keeps_its_boxes(make_tree):
    root = make_tree({"classes.txt": "car", "test.jpg": SIZE, "test.txt": LINE, "val.jpg": SIZE, "val.txt": LINE})
    assert load_labelled(str(root)).box_counts() == [2]


def test_keypoint_labels_are_refused(make_tree):
    root = make_tree(yolo("images", "images") | {"data.yaml": "names: [person]\nkpt_shape: [4, 3]"})
    with pytest.raises(InputError, match="keypoint"):
        load_labelled(str(root))


@pytest.mark.parametrize("names", [("trainval", "val"), ("train_source", "train_target")])
def test_lists_that_are_no_known_pair_are_not_merged(make_tree, names):
    with pytest.raises(InputError, match=f"several lists.*{names[1]}.txt"):
        load_labelled(str(make_tree(voc(*names))), split="train")


@pytest.mark.parametrize("val", ["../nigth/images/val", "/unmounted/night/images/val"])
def test_another_dataset_s_missing_split_is_not_replaced_by_our_own(make_tree, val):
    root = make_tree(yolo("day/images/train", "day/images/val") | {"day/data.yaml": data_yaml("images/train", val)})
    assert load_labelled(str(root / "day"), split="train").box_counts() == [1]
    with pytest.raises(InputError, match=f"{val} holds no images"):
        load_labelled(str(root / "day"), split="val")
