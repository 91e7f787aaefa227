"""Exports of labelling tools, and layouts that people make by hand: each is read rightly or refused by name."""

import json
import re
import shutil
from pathlib import Path

import pytest

from aqt.data.catalog import image_summary, list_images, load_labelled
from aqt.data.formats.coco_writer import write_coco
from aqt.runtime.errors import InputError

SIZE, CAR = (100, 50), ("car", 10, 5, 30, 15)
ROW = "0 0.2 0.2 0.2 0.2"
KITTI = "car 0 0 0 10 5 30 15 1 1 1 1 1 1 0"
BNDBOX = "<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox>"
VOC = f"<annotation><object><name>car</name>{BNDBOX}</object></annotation>"
CVAT_BOX = '<box label="car" xtl="10" ytl="5" xbr="30" ybr="15"/>'
RECTANGLE = {"label": "car", "shape_type": "rectangle", "points": [[30, 15], [10, 5]]}
PERCENT = {"x": 10, "y": 10, "width": 20, "height": 20}
REGION = {"original_width": 100, "original_height": 50, "value": PERCENT | {"rectanglelabels": ["car"]}}


def coco(name, *changes):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 10]} | each for each in changes or [{}]]
    images, categories = [{"id": 1, "file_name": name}], [{"id": 1, "name": "car"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def labelme(*shapes, image="a.jpg"):
    return json.dumps({"shapes": shapes or [RECTANGLE], "imagePath": image})


def cvat(shapes=CVAT_BOX):
    return f'<annotations><image id="0" name="a.jpg" width="100" height="50">{shapes}</image></annotations>'


def label_studio(*results, image="/data/upload/3/5be07a1c-a.jpg"):
    return json.dumps([{"data": {"image": image}, "annotations": [{"result": results or [REGION]}]}])


def yolo(rows, names="names: [car]"):
    return {"data.yaml": names, "images/a.jpg": SIZE, "labels/a.txt": rows}


def pairs(train, val, suffix=".txt", content=ROW):
    """Image a in one folder and b in another. A * in a folder's name stands for images and for labels."""
    files = {}
    for folder, stem in ((train, "a"), (val, "b")):
        files[f"{folder.replace('*', 'images')}/{stem}.jpg"] = SIZE
        files[f"{folder.replace('*', 'labels')}/{stem}{suffix}"] = content
    return files | ({"classes.txt": "car"} if content == ROW else {})


def files_of(dataset, root):
    return [Path(record["file_name"]).relative_to(root).as_posix() for record in dataset.records]


SHAPES = {
    "labelme polygon": ({"a.json": labelme({"label": "car", "points": [[10, 5], [30, 9], [20, 15]]})}, [CAR]),
    "labelme circle": (
        {"a.json": labelme(RECTANGLE | {"shape_type": "circle", "points": [[20, 20], [23, 24]]})},
        [("car", 15, 15, 25, 25)],
    ),
    "labelme group": (
        {"a.json": labelme(*({"label": "car", "group_id": 0, "points": [[x, 5], [x + 5, 15]]} for x in (10, 25)))},
        [CAR],
    ),
    "labelme spelling": ({"a.json": labelme(RECTANGLE | {"shape_type": " Rectangle"})}, [CAR]),
    "labelme point": ({"a.json": labelme(RECTANGLE, RECTANGLE | {"shape_type": "point", "points": [[1, 1]]})}, [CAR]),
    "cvat rotated": ({"a.xml": cvat(CVAT_BOX.replace("/>", ' rotation="90"/>'))}, [("car", 15, 0, 25, 20)]),
    "cvat polygon and tag": ({"a.xml": cvat('<polygon label="car" points="10,5;30,9;20,15"/><tag label="x"/>')}, [CAR]),
    "cvat ellipse": ({"a.xml": cvat('<ellipse label="car" cx="20" cy="10" rx="5" ry="10" rotation="90"/>')}, [CAR]),
    "cvat mask": ({"a.xml": cvat('<mask label="car" rle="0, 200" left="10" top="5" width="20" height="10"/>')}, [CAR]),
    "label studio upload": ({"p.json": label_studio()}, [CAR]),
    "label studio bucket": ({"p.json": label_studio(image="https://host.example/b/a.jpg?key=1")}, [CAR]),
    "label studio turns about the corner": (
        {"p.json": label_studio(REGION | {"value": REGION["value"] | {"x": 30, "rotation": 90}})},
        [("car", 20, 5, 30, 25)],
    ),
    "label studio with two tools": (
        {"p.json": label_studio({"id": "r", "value": PERCENT}, {"id": "r", "value": PERCENT | {"labels": ["car"]}})},
        [CAR],
    ),
    "label studio json-min": (
        {"p.json": json.dumps([{"image": "a.jpg", "annotator": 1, "annotation_id": 1, "label": [REGION["value"]]}])},
        [CAR],
    ),
    "kitti with DontCare and a score": ({"a.txt": f"{KITTI} 0.9\n{KITTI.replace('car', 'DontCare')}"}, [CAR]),
    "rolabelimg": (
        {
            "a.xml": VOC.replace(
                BNDBOX, "<robndbox><cx>20</cx><cy>10</cy><w>10</w><h>20</h><angle>1.57079633</angle></robndbox>"
            )
        },
        [CAR],
    ),
    "coco polygon without bbox": (
        {"c.json": coco("a.jpg", {"bbox": [], "segmentation": [[10, 5, 30, 9, 20, 15]]})},
        [CAR],
    ),
    "coco duplicates": ({"c.json": coco("a.jpg", {}, {})}, [CAR]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(make_tree, boxes_of, name):
    files, boxes = SHAPES[name]
    assert boxes_of(load_labelled(str(make_tree(files | {"a.jpg": SIZE})))) == [boxes]


@pytest.mark.parametrize(
    "files",
    [
        yolo(f"{ROW} 0.2 0.2 2 0 0 0"),
        yolo(f"{ROW} 0.2 0.2 1.0 0.25 0.2 1.0"),
        yolo(f"{ROW} 0.2 0.2 0.25 0.2", "names: [car]\nkpt_shape: [2, 2]"),
        yolo(f"{ROW} 0.9 7"),
        yolo(f"{ROW} 7 0.9"),
        yolo("0 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3"),
        yolo("0 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3 0.9 12"),
        yolo("# made by a script\n0; 0.2; 0.2; 0.2; 0.2;"),
        yolo(ROW, "nc: 1") | {"classes.txt": "car"},
        {"road.names": "car", "JPEGImages/a.jpg": SIZE, "labels/a.txt": ROW},
        {"classes.txt": "car", "a.jpg": SIZE, "a.jpg.txt": ROW},
        {"classes.txt": "car", "a.jpg": SIZE, "a.txt": ROW, "masks/a.png": SIZE},
        {"obj.names": "car", "images.txt": "data/a.jpg", "data/a.jpg": SIZE, "data/a.txt": ROW},
        yolo(ROW) | {"runs/detect/val/labels/a.txt": f"{ROW} 0.9", "runs/detect/val/a.jpg": SIZE},
        {f"unpacked/road/{name}": content for name, content in yolo(ROW).items()},
    ],
)
def test_yolo_rows_and_layouts(make_tree, boxes_of, files):
    assert boxes_of(load_labelled(str(make_tree(files)), split="train")) == [[CAR]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (yolo("0 0.6 0.6 0.2 0.2 0.55 0.6 0.65 0.6"), r"kpt_shape: \[2, 2\]"),
        (yolo("0 0.6 0.6 0.2 0.2 0.55 0.6 0.93 0.65 0.6 0.87"), r"kpt_shape: \[2, 3\]"),
        (yolo(f"{ROW} 0.9 1"), "score and a track id"),
        (yolo(f"{ROW} 0.9"), "score"),
        (yolo("0 .1 .1 .5 .5\n0 .1 .2 .6 .7\n0 .5 .5 .6 .6"), "two corners"),
        (yolo("0 0,2 0,2 0,2 0,2"), "not a comma"),
        (yolo(ROW) | {"labels/classes.txt": "dog\nperson"}, "name different classes"),
        (yolo(ROW) | {"labels/b.txt": ROW, "images/b.heic": ""}, "b.heic is a HEIC file"),
        ({"a.xml": VOC, "a.heic": ""}, "a.heic is a HEIC file"),
        ({"c.json": coco("a.jpg", {"rotation": 30}), "a.jpg": SIZE}, "rotation"),
        ({"c.json": coco("a.png"), "masks/a.png": SIZE}, "give the folder of the images"),
        ({"c.json": coco("val/a.jpg"), "train/a.jpg": SIZE}, "give the folder of the images"),
        ({"c.json": coco("a.jpg"), "a.jpg": SIZE, "images/a.jpg": (50, 50)}, "could be"),
        ({"a.xml": '<annotations><track id="0"/></annotations>'}, "CVAT for video"),
        ({"a.xml": "<annotation><imagesize/></annotation>"}, "LabelMe"),
        ({"a.xml": '<?xml version="1.0" encoding="Shift_JIS"?>' + VOC}, "Shift_JIS.*UTF-8"),
        ({"x-asset.json": '{"asset": {}, "regions": []}', "y-asset.json": '{"asset": {}, "regions": []}'}, "VoTT"),
        ({"via.json": '{"a.jpg12": {"filename": "a.jpg", "regions": []}}'}, "VIA"),
        ({"train/_annotations.createml.json": '[{"image": "a.jpg", "annotations": []}]'}, "Create ML"),
        ({"train/_annotations.csv": "filename,xmin", "README.roboflow.txt": "Exported"}, "CSV"),
        ({"train/_annotations.txt": "a.jpg 10,5,30,15,0", "train/_classes.txt": "car"}, "Keras"),
        ({"labels.json": '{"classes": ["car"], "labels": {}}'}, "FiftyOne"),
        ({"metadata.json": '{"name": "x"}', "samples.json": '{"samples": []}'}, "FiftyOne"),
        ({"annotations/default.json": '{"categories": {}, "items": []}'}, "Datumaro"),
        ({"gt/gt.txt": "1,1,10,5,20,10,1,1,1.0", "gt/labels.txt": "car"}, "MOT"),
        ({"Label/a.txt": "Traffic light 10 5 30 15"}, "Open Images"),
        ({"a.json": labelme(RECTANGLE | {"shape_type": "cuboid"})}, "'cuboid' is not known"),
        ({"a.json": labelme(RECTANGLE | {"label": "car\0"})}, "control character"),
        ({"export.zip": ""}, "unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(make_tree, files, message):
    with pytest.raises(InputError, match=message):
        load_labelled(str(make_tree(files)))


def test_rows_that_may_be_keypoints_can_be_declared_polygons(make_tree, boxes_of):
    root = make_tree(yolo("0 0.6 0.6 0.2 0.2 0.55 0.6 0.65 0.6", "names: [car]\ntask: segment"))
    assert boxes_of(load_labelled(str(root))) == [[("car", 20, 10, 65, 30)]]


def test_utf_16_labels_are_named(make_tree):
    root = make_tree(yolo(ROW))
    (root / "labels/a.txt").write_text(ROW, encoding="utf-16")
    with pytest.raises(InputError, match=r"a\.txt: not UTF-8 text but UTF-16"):
        load_labelled(str(root))


def test_only_exported_masks_stop_being_crowds(make_tree):
    mask = {"iscrowd": 1, "segmentation": {"counts": [], "size": [50, 100]}, "bbox": [0, 0, 9, 9]}
    for annotations, count in (([{}, mask], 1), ([{}, mask | {"attributes": {"occluded": False}}], 2)):
        root = make_tree({"c.json": coco("a.jpg", *annotations), "a.jpg": SIZE})
        assert load_labelled(str(root)).box_counts() == [count]


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({"annotations/c.json": coco("photos/a.jpg"), "images/a.jpg": SIZE}, "photos/a.jpg"),
        ({"annotations/c.json": coco("C:/old/images/a.jpg"), "annotations/drawn/a.jpg": SIZE}, "images/a.jpg"),
        ({"labels.json": coco("a.png"), "labels/a.png": SIZE}, "data/a.png"),
        ({"Annotations/a.xml": VOC, "Annotations/drawn/a.jpg": SIZE}, "JPEGImages/a.jpg"),
        ({"xml files/a.xml": VOC}, "pictures/a.jpg"),
        ({"json/a.json": labelme(image="..\\photos\\first.jpg")}, "photos/first.jpg"),
        ({"b.json": labelme(image="a.jpg"), "a.jpg": SIZE}, "b.jpg"),
        ({"labels/a.txt": KITTI}, "data/a.jpg"),
        ({"label_2/a.txt": KITTI, "calib/a.txt": "P0: " + "1 " * 12, "image_3/a.png": SIZE}, "image_2/a.png"),
        (yolo(ROW, "names: [car]\ntrain: images") | {"images/a.jpg": SIZE}, "images/a.jpg"),
    ],
)
def test_the_right_image_among_namesakes(make_tree, files, image):
    root = make_tree(files | {image: SIZE})
    assert files_of(load_labelled(str(root)), root) == [image]


@pytest.mark.parametrize(
    "paths", ["path: {}\ntrain: images/train\nval: images/val", "train: {0}/t.txt\nval: {0}/v.txt"]
)
def test_a_copy_is_read_and_not_its_original(make_tree, tmp_path, paths):
    files = pairs("*/train", "*/val") | {"data.yaml": "names: [car]\n" + paths.format(tmp_path / "old")}
    files |= {"t.txt": f"{tmp_path}/old/images/train/a.jpg", "v.txt": f"{tmp_path}/old/images/val/b.jpg"}
    make_tree({f"old/{name}": content for name, content in files.items()})
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    assert load_labelled(str(tmp_path / "old"), split="val").summary == []
    dataset = load_labelled(str(tmp_path / "new/data.yaml"), split="val")
    assert files_of(dataset, tmp_path) == ["new/images/val/b.jpg"] and "points to" in dataset.summary[0]


def test_a_path_to_another_dataset_is_followed_unless_the_names_clash(make_tree, tmp_path):
    files = {f"far/{name}": content for name, content in pairs("*/train", "*/val").items()}
    make_tree(files | {"near/data.yaml": f"names: [car]\npath: {tmp_path}/far\ntrain: images/train"})
    make_tree({"near/images/train/other.jpg": SIZE})
    assert files_of(load_labelled(str(tmp_path / "near/data.yaml")), tmp_path) == ["far/images/train/a.jpg"]
    make_tree({"near/images/train/a.jpg": (50, 50)})
    with pytest.raises(InputError, match="other files of the same names"):
        load_labelled(str(tmp_path / "near/data.yaml"))


def test_roboflow_s_paths_do_not_lead_to_a_neighbour(make_tree):
    files = pairs("train/*", "valid/*")
    own = files | {"data.yaml": "names: [car]\ntrain: ../train/images\nval: ../valid/images"}
    root = make_tree(files | {f"own/{name}": content for name, content in own.items()})
    assert files_of(load_labelled(str(root / "own"), split="val"), root) == ["own/valid/images/b.jpg"]


def test_another_dataset_s_classes_are_not_borrowed(make_tree):
    root = make_tree(pairs("pets/*", "exports/road/*") | {"data.yaml": "names: [cat]\ntrain: pets/images"})
    with pytest.raises(InputError, match=r"not among the folders that .*data\.yaml describes"):
        load_labelled(str(root / "exports/road"))
    assert load_labelled(str(root / "pets")).class_names == ["cat"]


TWO_SUBSETS = "".join(
    f'<image name="{name}.jpg" subset="{subset}">{CVAT_BOX}</image>'
    for name, subset in (("a", "Train"), ("b", "Validation"))
)
SPLIT_LAYOUTS = {
    "words": pairs("*/day_train", "*/night_val"),
    "camel case": pairs("TrainSet/*", "ValSet/*", ".xml", VOC),
    "deep": pairs("x/y/train", "x/y/val", ".xml", VOC) | {"README.txt": "Cars"},
    "labelme": pairs("training", "validation", ".json", labelme()),
    "kitti lists": pairs("training/*", "training/*", ".txt", KITTI)
    | {"ImageSets/train.txt": "a", "ImageSets/val.txt": "b"},
    "lists with years": pairs("*", "*") | {"train2017.txt": "./images/a.jpg", "val2017.txt": "./images/b.jpg"},
    "lists of stems": pairs("*", "*", ".xml", VOC) | {"train_list.txt": "a", "val_list.txt": "b"},
    "yaml of another name": pairs("*/x", "*/y") | {"road.yaml": "names: [car]\ntrain: images/x\nval: images/y"},
    "roboflow coco": {
        **{"train/_annotations.coco.json": coco("a.jpg"), "train/a.jpg": SIZE},
        **{"valid/_annotations.coco.json": coco("b.jpg"), "valid/b.jpg": SIZE},
    },
    "coco files": {
        **{"annotations_train.json": coco("a.jpg"), "annotations_valid.json": coco("b.jpg"), "notes.json": "{}"},
        **{"images/train/a.jpg": SIZE, "images/val/b.jpg": SIZE, "images/train/b.jpg": (9, 9)},
    },
    "flat voc": {
        "Annotations/a.xml": VOC,
        "Annotations/b.xml": VOC,
        "images/train/a.jpg": SIZE,
        "images/val/b.jpg": SIZE,
    },
    "flat yolo": {
        **{"classes.txt": "car", "labels/a.txt": ROW, "labels/b.txt": ROW},
        **{"images/train/a.jpg": SIZE, "images/val/b.jpg": SIZE},
    },
    "cvat project": {
        "annotations.xml": f"<annotations>{TWO_SUBSETS}</annotations>",
        **{"images/Train/a.jpg": SIZE, "images/Validation/b.jpg": SIZE},
    },
}
UNNAMED_LAYOUTS = {
    "folders": pairs("*/lernen", "*/pruefen"),
    "datasets": pairs("lernen/*", "pruefen/*", ".xml", VOC),
    "side by side": pairs("lernen", "pruefen", ".json", labelme()),
    "lists": pairs("*", "*") | {"lernen.txt": "images/a.jpg", "pruefen.txt": "images/b.jpg"},
}


@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_splits_are_kept_apart(make_tree, boxes_of, layout):
    root = make_tree(SPLIT_LAYOUTS[layout])
    for split, name in (("train", "a.jpg"), ("val", "b.jpg")):
        dataset = load_labelled(str(root), split=split)
        assert Path(dataset.records[0]["file_name"]).name == name and boxes_of(dataset) == [[CAR]]
    with pytest.raises(InputError, match="several splits"):
        load_labelled(str(root))


@pytest.mark.parametrize("layout", UNNAMED_LAYOUTS)
def test_splits_without_known_names_are_listed_and_each_suggestion_works(make_tree, layout):
    root = make_tree(UNNAMED_LAYOUTS[layout])
    with pytest.raises(InputError, match=r"lernen.*pruefen") as refusal:
        load_labelled(str(root), split="train")
    paths = re.search("; give (.*?);", str(refusal.value))[1].split(" or ")
    assert [len(load_labelled(path, split="train").records) for path in paths] == [1, 1]
    assert len(load_labelled(str(root), split="pruefen").records) == 1
    assert load_labelled(str(root), split="all").box_counts() == [2]


def test_a_split_that_cannot_be_read_is_not_suggested(make_tree):
    root = make_tree({"train.json": coco("a.jpg"), "val.json": coco("gone.jpg"), "a.jpg": SIZE})
    with pytest.raises(InputError) as refusal:
        load_labelled(str(root))
    assert str(root / "train.json") in str(refusal.value) and str(root / "val.json") not in str(refusal.value)


def test_one_coco_file_is_divided_by_its_images_unless_it_is_named_for_a_split(make_tree):
    both = json.loads(coco("train/a.jpg"))
    both["images"].append({"id": 2, "file_name": "val/b.jpg"})
    root = make_tree(dict.fromkeys(["all.json", "my_val.json"], json.dumps(both)))
    make_tree({"train/a.jpg": SIZE, "val/b.jpg": SIZE})
    assert files_of(load_labelled(str(root / "all.json"), split="val"), root) == ["val/b.jpg"]
    assert len(load_labelled(str(root / "my_val.json"), split="val").records) == 2


def test_given_images_of_another_split_are_not_background(make_tree):
    files = {f"set/{name}": content for name, content in pairs("*/train", "*/val").items()}
    root = make_tree(files | dict.fromkeys(["fog/a.jpg", "fog/b.jpg", "fog/empty.jpg"], SIZE))
    dataset = load_labelled(str(root / "set"), str(root / "fog"), "train")
    assert files_of(dataset, root) == ["fog/a.jpg", "fog/empty.jpg"]


@pytest.mark.parametrize("folders", [("*", "holdout/*"), ("*/fold1", "*/fold2")])
def test_held_out_folders_are_never_joined_unasked(make_tree, folders):
    with pytest.raises(InputError, match="may be splits"):
        load_labelled(str(make_tree(pairs(*folders))))


def test_folders_of_videos_are_one_split(make_tree):
    root = make_tree(pairs("*/v1", "*/v2") | pairs("*/v3", "*/v4"))
    dataset = load_labelled(str(root), split="train")
    assert dataset.box_counts() == [4] and dataset.summary == ["4 folders are read together: v1, v2, v3, v4"]
    root = make_tree(pairs("night_val/v1", "night_val/v2"))
    assert load_labelled(str(root / "night_val"), split="val").box_counts() == [2]


def test_cvat_s_one_list_serves_as_any_split(make_tree):
    files = {"obj.data": "train = data/train.txt\nnames = data/obj.names", "obj.names": "car"}
    files |= {"train.txt": "data/obj_train_data/a.jpg", "obj_train_data/a.jpg": SIZE, "obj_train_data/a.txt": ROW}
    assert load_labelled(str(make_tree(files)), split="val").box_counts() == [1]


def test_the_summary_counts_everything(make_tree):
    files = yolo(f"{ROW}\n{ROW}\n0 0 0.5 0.2 0.2\n0 0.5 0.5 0 0") | {"images/b.jpg": SIZE, "images/c.heic": ""}
    dataset = load_labelled(str(make_tree(files)))
    assert [line.partition(" (")[0] for line in dataset.summary] == [
        "1 HEIC files are skipped: convert them to JPEG",
        "1 duplicate boxes were dropped",
        "1 boxes were clipped",
        "1 boxes were dropped as empty or outside",
        "1 images have no label file and count as background",
    ]


def test_the_summary_of_other_formats_and_of_a_folder(make_tree):
    root = make_tree({"a.xml": VOC.replace("</object>", f"</object><object><name>bus</name>{BNDBOX}</object>")})
    make_tree({"a.jpg": SIZE})
    assert load_labelled(str(root)).summary == image_summary(str(root)) == []
    assert load_labelled(str(root)).with_classes(["car"]).summary == ["1 boxes of other classes are left out: bus"]
    make_tree({"b.jpg": SIZE, "phone/c.HEIC": ""})
    assert load_labelled(str(root)).summary[1].startswith("1 images are not in the labels and are left out")
    assert image_summary(str(root)) == ["1 HEIC files are skipped: convert them to JPEG"]
    with pytest.raises(InputError, match="1 HEIC files are skipped"):
        list_images(str(root / "phone"))


def test_converted_labels_keep_difficult_objects_and_find_their_images(make_tree):
    root = make_tree({"set/a.xml": VOC.replace("<name>", "<difficult>1</difficult><name>"), "set/a.jpg": SIZE})
    dataset = load_labelled(str(root / "set"))
    write_coco(dataset, root / "far/away/out.json", root / "set")
    assert load_labelled(str(root / "far/away/out.json")).records == dataset.records
    assert [(box["iscrowd"], box["difficult"]) for box in dataset.records[0]["annotations"]] == [(1, 1)]
