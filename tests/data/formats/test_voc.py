import pytest

from aqt.data.catalog import load_labelled
from aqt.runtime.errors import InputError

CORNERS = "<bndbox><ymax>15</ymax><xmin>10.5</xmin><xmax>30</xmax><ymin>5</ymin></bndbox>"
CAR = f"<object><part><name>wheel</name></part><name> car </name>{CORNERS}</object>"
SIZE, BOX = (100, 50), ("car", 10.5, 5, 30, 15)


def voc(objects=CAR):
    size = "<size><width>0</width><height>0</height></size>"
    return f"<annotation><filename>wrong.jpg</filename>{size}{objects}</annotation>"


@pytest.mark.parametrize(
    ("labels", "image", "path"),
    [
        ("a.1.xml", "a.1.png", ""),
        ("Annotations/a.xml", "JPEGImages/a.jpg", ""),
        ("Annotations/a.xml", "JPEGImages/a.jpg", "Annotations"),
        ("labels/train/a.xml", "images/train/a.JPG", ""),
    ],
)
def test_layouts(make_tree, boxes_of, labels, image, path):
    root = make_tree({labels: voc(), image: SIZE, "SegmentationClass/a.png": SIZE})
    dataset = load_labelled(str(root / path))
    assert boxes_of(dataset) == [[BOX]] and dataset.records[0]["file_name"] == str(root / image)


def test_image_sets_choose_the_split(make_tree, boxes_of):
    files = {"Annotations/a.xml": voc(), "Annotations/b.xml": voc("")}
    files |= {"JPEGImages/a.jpg": SIZE, "JPEGImages/b.jpg": SIZE}
    root = make_tree(files | {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\n"})
    assert boxes_of(load_labelled(str(root), split="train")) == [[BOX]]
    assert boxes_of(load_labelled(str(root / "ImageSets/Main/train.txt"))) == [[BOX]]
    assert boxes_of(load_labelled(str(root / "Annotations"), split="train")) == [[BOX]]


def test_difficult_objects_are_ignored_regions(make_tree):
    root = make_tree({"a.xml": voc(CAR + CAR.replace("<part>", "<difficult>1</difficult><part>")), "a.jpg": SIZE})
    assert [box["iscrowd"] for box in load_labelled(str(root)).records[0]["annotations"]] == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc()[:-5], "a.xml: cut off or not valid XML"),
        ("<annotations/>", "not Pascal VOC"),
        (voc(CAR + CAR.replace("xmax", "x")), "a.xml, object 2: 'bndbox/xmax' is missing"),
        (voc(CAR.replace("10.5", "10,5")), "object 1: .* must be finite numbers"),
        (
            '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]>' + voc(CAR.replace(" car ", "&e;")),
            "entities .* are not supported",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_the_entry(make_tree, text, message):
    with pytest.raises(InputError, match=message):
        load_labelled(str(make_tree({"a.xml": text, "a.jpg": SIZE, "other.txt": "car"})))


def test_real_export(shared_data):
    dataset = load_labelled(str(shared_data / "formats/voc_carla"))
    assert dataset.class_names == ["traffic_light", "vehicle"] and dataset.box_counts() == [11, 3]
