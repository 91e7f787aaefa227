"""Folders and lists that may be splits are never joined unasked, and every suggested fix works."""

import errno
import json
import re
from pathlib import Path

import pytest

import aqt
from aqt.data.catalog import load_labelled
from aqt.runtime.errors import InputError
from tests.data.formats.test_exports import ROW, SIZE, VOC, pairs


def yolo_folders(*folders):
    files = {"classes.txt": "car\nbus"}
    for index, folder in enumerate(folders):
        files[f"{folder.replace('*', 'images')}/i{index}.jpg"] = SIZE
        files[f"{folder.replace('*', 'labels')}/i{index}.txt"] = ROW
    return files


def voc_folders(*folders):
    files = {}
    for index, folder in enumerate(folders):
        files |= {f"{folder}/i{index}.jpg": SIZE, f"{folder}/i{index}.xml": VOC}
    return files


def flat_voc(*folders):
    files = {}
    for index, folder in enumerate(folders):
        files |= {f"images/{folder}/i{index}.jpg": SIZE, f"Annotations/i{index}.xml": VOC}
    return files


def one_coco_file(*folders):
    names = [f"images/{folder}/i{index}.jpg" for index, folder in enumerate(folders)]
    coco = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(names)],
        "annotations": [{"image_id": index, "category_id": 0, "bbox": [1, 1, 9, 9]} for index in range(len(names))],
        "categories": [{"id": index, "name": name} for index, name in enumerate(["car", "bus", "train"])],
    }
    return dict.fromkeys(names, SIZE) | {"labels.json": json.dumps(coco)}


def stems(path, split=""):
    return [Path(record["file_name"]).stem for record in load_labelled(str(path), split=split).records]


def suggested_paths(error):
    found = re.search(r"; give (.*?)(;|\. To|$)", str(error))
    return found[1].split(" or ") if found else []


UNCERTAIN = {
    "spanish": yolo_folders("*/entrenamiento", "*/validacion"),
    "chinese": yolo_folders("训练集", "验证集"),
    "four folders": yolo_folders("*/tr", "*/va", "*/te", "*/calib"),
    "a loose image": yolo_folders("entrenamiento", "validacion", "."),
    "loose images and one folder": voc_folders(".", "validacion"),
    "class folders with trains": voc_folders("car", "bus", "train", "truck", "bike"),
    "numbered tests": voc_folders("test1", "test2", "test3", "test4"),
    "one coco file": one_coco_file("tr", "va"),
    "numbered sets": one_coco_file("set1", "set2"),
    "one voc folder": flat_voc("tr", "va"),
}


@pytest.mark.parametrize("split", ["", "train"])
@pytest.mark.parametrize("layout", UNCERTAIN)
def test_possible_splits_are_refused_and_the_joined_file_can_be_trained_on(make_tree, layout, split):
    root = make_tree(UNCERTAIN[layout])
    with pytest.raises(InputError, match="--split all") as refusal:
        stems(root, split)
    for path in suggested_paths(refusal.value):
        assert len(stems(path, split)) == 1
    aqt.convert(root, output=root / "joined.json", split="all")
    assert len(stems(root / "joined.json", "train")) == len(list(root.rglob("*.jpg")))


def test_a_folder_of_images_is_chosen_by_its_own_name(make_tree):
    assert stems(make_tree(one_coco_file("tr", "va")), "va") == ["i1"]


def test_a_root_that_mentions_train_still_has_splits(make_tree):
    root = make_tree(yolo_folders("my_train/*/tr", "my_train/*/va"))
    with pytest.raises(InputError, match="may be splits: tr, va"):
        stems(root / "my_train", "train")


def test_a_split_beside_its_sibling_may_have_any_folders(make_tree):
    root = make_tree(voc_folders("day_train/ulm", "day_train/bonn", "day_val/jena"))
    assert sorted(stems(root / "day_train", "train")) == ["i0", "i1"]


@pytest.mark.parametrize(
    "files",
    [
        one_coco_file("cam1", "cam2"),
        one_coco_file("car", "bus", "train"),
        one_coco_file(*(letter * 2 for letter in "abcdefghi")),
        flat_voc("video_a", "video_b"),
        yolo_folders("*/2024-05-01", "*/2024-05-02", "*/2024-05-03", "*/2024-06-01"),
    ],
)
def test_cameras_classes_and_videos_are_one_split(make_tree, files):
    root = make_tree(files)
    assert len(stems(root, "train")) == len(list(root.rglob("*.jpg")))


FLAT = flat_voc(".", ".")
CERTAIN = {
    "coco over day_train": one_coco_file("day_train", "day_val"),
    "voc over day_train": flat_voc("day_train", "day_val"),
    "trainimages": yolo_folders("*/trainimages", "*/valimages"),
    "train and dev": yolo_folders("*/train", "*/dev"),
    "csv": FLAT | {"train.csv": "i0", "val.csv": "i1"},
    "csv with a header": FLAT | {"train.csv": ",image_id\n0,i0", "val.csv": ",image_id\n0,i1"},
    "csv of boxes": FLAT | {"train_labels.csv": "filename,a,b,c,d\ni0.jpg,1,1,9,9", "val_labels.csv": "i1.jpg,1,1,9,9"},
    "lst": FLAT | {"train.lst": "0\t1\timages/i0.jpg", "val.lst": "1\t1\timages/i1.jpg"},
    "yolo csv": yolo_folders("*", "*") | {"train.csv": "i0.jpg,i0.txt", "test.csv": "i1.jpg,i1.txt"},
}


@pytest.mark.parametrize("layout", CERTAIN)
def test_named_splits_are_kept_apart(make_tree, layout):
    root = make_tree(CERTAIN[layout])
    assert stems(root, "train") == ["i0"]
    with pytest.raises(InputError, match="several splits") as refusal:
        stems(root)
    for path in suggested_paths(refusal.value):
        assert len(stems(path)) == 1


def test_a_table_about_all_images_divides_nothing(make_tree):
    assert stems(make_tree(FLAT | {"cameras.csv": "file,camera\ni0.jpg,a\ni1.jpg,b"}), "train") == ["i0", "i1"]


def test_lists_that_are_not_read_still_show_splits(make_tree):
    with pytest.raises(InputError, match=r"several splits: train\.json, val\.json.*train\.txt"):
        stems(make_tree(FLAT | {"train.json": '["i0"]', "val.json": '["i1"]'}), "train")


def test_nested_splits_find_the_classes_at_the_top(make_tree):
    root = make_tree(yolo_folders("*/day/train", "*/day/val", "*/night/train", "*/night/val"))
    with pytest.raises(InputError, match="day, night") as refusal:
        stems(root, "val")
    assert [stems(path, "val") for path in suggested_paths(refusal.value)] == [["i1"], ["i3"]]
    assert "--split all" not in str(refusal.value)


@pytest.mark.parametrize(
    "files",
    [
        pairs("a/*", "b/*") | {"b/data.yaml": "train: images\nnames: [bus, car]"},
        pairs("a/*", "b/*") | {"b/images/classes.txt": "bus\ncar"},
        pairs("*/a", "*/b") | {"images/b/classes.txt": "bus\ncar"},
        pairs("*/a", "*/b") | {"labels/b/obj.names": "bus\ncar"},
    ],
)
def test_a_folder_s_own_classes_win_over_those_at_the_top(make_tree, boxes_of, files):
    dataset = load_labelled(str(make_tree(files)), split="all")
    assert [boxes[0][0] for boxes in boxes_of(dataset)] == ["car", "bus"]


def test_class_lists_beside_images_and_labels_must_agree(make_tree):
    files = pairs("*/a", "*/b") | {"images/b/classes.txt": "bus\ncar", "labels/b/classes.txt": "car\nbus"}
    with pytest.raises(InputError, match="name different classes"):
        stems(make_tree(files), "all")


def test_a_file_in_an_unreadable_folder_is_not_called_missing(tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"a\.json: Permission denied"):
        patch.setattr(Path, "stat", deny)  # File modes do not bind root.
        stems(tmp_path / "closed/a.json")
