import json
import random

import pytest

from aqt.data.catalog import dataset_class_names, load_labelled
from aqt.data.formats.coco_writer import write_coco
from aqt.runtime.errors import InputError


def coco(bboxes=([10, 5, 20, 10],), image=(), annotation=(), **replaced):
    return json.dumps(
        {
            "images": [{"id": 0, "file_name": "a.jpg", "width": 100, "height": 50, **dict(image)}],
            "annotations": [{"image_id": 0, "category_id": 90, "bbox": b, **dict(annotation)} for b in bboxes],
            "categories": [{"id": 90, "name": "car"}],
            **replaced,
        }
    )


@pytest.fixture
def load(make_tree):
    def load(text, files=("a.jpg",)):
        return load_labelled(str(make_tree({"a.json": text, **dict.fromkeys(files, (100, 50))}) / "a.json"))

    return load


@pytest.mark.parametrize(
    "text",
    [
        coco(),
        "\ufeff" + coco(),
        coco(image={"id": "0", "width": "100"}, annotation={"category_id": 90.0, "iscrowd": "0"}),
        coco(image={"id": "frame"}, annotation={"image_id": "frame", "iscrowd": None}),
        coco(image={"width": None, "height": 0}),
        coco(image={"file_name": "images\\3\\a.jpg"}),
        coco(image={"file_name": "/home/someone/upload/A.JPG"}),
        coco(categories=[{"id": 0, "name": "all"}, {"id": 90, "name": "car", "supercategory": "all"}]),
        coco(categories=[{"id": 0, "name": "car"}, {"id": 90, "name": "Car"}]),
    ],
)
def test_spellings_of_one_file(load, boxes_of, text):
    dataset = load(text)
    assert dataset.class_names == ["car"] and boxes_of(dataset) == [[("car", 10, 5, 30, 15)]]
    assert dataset.records[0]["annotations"][0]["iscrowd"] == 0


def test_boxes_are_repaired_and_counted(load, boxes_of, caplog):
    dataset = load(coco([[-5, 40, 20, 20], [30, 15, -20, -10], [5, 5, 0, 9], [200, 5, 9, 9]]))
    assert boxes_of(dataset) == [[("car", 0, 40, 15, 50), ("car", 10, 5, 30, 15)]]
    for count in ("1 boxes were clipped", "1 boxes had swapped", "2 boxes were dropped"):
        assert count in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.json: cut off or not valid JSON"),
        (coco()[:-20], "a.json: cut off or not valid JSON"),
        ("[" * 200_000, "nested too deeply"),
        ("[]", "not COCO labels"),
        (coco([], images=[]), "no labelled images"),
        (coco(images=[7]), r"images\[0\]: a value of the wrong type"),
        (coco(images=[{"id": 0}]), r"images\[0\]: 'file_name' is missing"),
        (coco(images=[{"id": 0, "file_name": "a.jpg"}] * 2), r"images\[1\]: the id 0 is used twice"),
        (coco(images=[{"id": n, "file_name": f"{n}/a.jpg"} for n in (0, 1)]), "also the image of"),
        (coco(images=[{"id": n, "file_name": f"{'ab'[n]}.jpg"} for n in (0, 1)]), r"\[1\]: the image b.jpg"),
        (coco(image={"width": 200}), "labels are for 200x50 pixels, but .*a.jpg has 100x50"),
        (coco(image={"width": 50, "height": 100}), "EXIF"),
        (coco(annotation={"category_id": 1}), r"annotations\[0\]: category_id 1 is not defined"),
        (coco(annotation={"image_id": 1}), r"annotations\[0\]: image_id 1 is not defined"),
        (coco([[1, 2, 3]]), "bbox must be"),
        (coco([[1, 2, 3, float("nan")]]), "finite"),
        (coco([[0.1, 0.2, 0.3, 0.4]]), "fractions"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_the_entry(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_folders_in_the_name_choose_between_namesakes(load):
    files = ["day/a.jpg", "night/a.jpg"]
    dataset = load(coco(image={"file_name": "D:\\old\\night\\a.jpg"}), files)
    assert dataset.records[0]["file_name"].endswith("night/a.jpg")
    with pytest.raises(InputError, match="could be"):
        load(coco(), files)


@pytest.mark.parametrize("folder", ["val2017", "images/val2017", "images"])
def test_the_layout_shows_the_images(make_tree, folder):
    labels = "annotations/instances_val2017.json"
    root = make_tree({labels: coco(), f"{folder}/a.jpg": (100, 50), "train2017/a.jpg": (100, 50)})
    assert load_labelled(str(root / labels)).records[0]["file_name"] == str(root / folder / "a.jpg")


def test_written_labels_read_back(load, boxes_of, tmp_path):
    draw = random.Random(0)
    dataset = load(coco([[draw.uniform(-20, 120) for _ in range(4)] for _ in range(200)]))
    dataset.records[0]["annotations"][0]["iscrowd"] = 1
    write_coco(dataset, path := tmp_path / "clean.json", tmp_path)
    again = load_labelled(str(path))
    assert boxes_of(again) == boxes_of(dataset) and again.box_counts() == dataset.box_counts()
    assert json.loads(path.read_text())["annotations"][0]["id"] == 1


def test_real_exports(shared_data):
    roboflow = load_labelled(str(shared_data / "formats/coco_roboflow"))
    assert roboflow.class_names == ["corner", "front", "rear", "side"]
    assert roboflow.box_counts() == [0, 0, 3, 3]
    cvat = str(shared_data / "formats/coco_cvat/instances_default.json")
    assert len(dataset_class_names(cvat)) == 20
    with pytest.raises(InputError, match="give the folder of the images"):
        load_labelled(cvat)
