"""A random dataset, written in each format, reads back as itself."""

import json
import random
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
import yaml

from aqt.data.benchmarks.bdd100k import read_frames
from aqt.data.catalog import load_labelled
from aqt.data.formats.coco_writer import write_coco

NAMES = ["car", "traffic light", "Fußgänger", "行人", "no", "007", "a<b&c", "it's: #1", "${x}"]


def random_images(draw, names):
    """Each image's name, with its size and its boxes: (class name, crowd, x1, y1, x2, y2)."""
    images = {}
    for number in range(draw.randint(1, 6)):
        width, height = draw.randint(16, 90), draw.randint(16, 90)
        boxes = []
        for _ in range(draw.randint(not number, 5)):
            xs, ys = (sorted(n / 4 for n in draw.sample(range(8, 4 * side + 1), 2)) for side in (width, height))
            boxes.append((draw.choice(names), draw.random() < 0.2, xs[0], ys[0], xs[1], ys[1]))
        stem = draw.choice(["", "day/", "é x/"]) + draw.choice(["a", "b.c ", "图"]) + str(number)
        images[stem + draw.choice([".jpg", ".JPG", ".png"])] = (width, height), boxes
    return images


def coco(draw, names, images):
    class_ids = dict(zip(names, draw.sample(range(100), len(names)), strict=True))
    entries, annotations = [], []
    for number, (name, ((width, height), boxes)) in enumerate(images.items()):
        image_id, size = draw.choice([number, f"frame{number}"]), draw.choice([{}, {"width": width, "height": height}])
        file_name = draw.choice([name, "C:\\old\\" + name.replace("/", "\\")])
        entries.append({"id": image_id, "file_name": file_name, **size})
        annotations += [
            {"image_id": image_id, "category_id": class_ids[kind], "bbox": [x, y, x2 - x, y2 - y], "iscrowd": crowd}
            for kind, crowd, x, y, x2, y2 in boxes
        ]
    draw.shuffle(annotations)
    categories = [{"id": number, "name": name} for name, number in class_ids.items()]
    content = {"images": entries, "annotations": annotations, "categories": categories}
    return {"a.json": json.dumps(content, ensure_ascii=draw.random() < 0.5)}


def yolo(draw, names, images):
    files = {"data.yaml": yaml.safe_dump({"names": draw.choice([names, dict(enumerate(names))])})}
    for name, ((width, height), boxes) in images.items():
        lines = []
        for kind, _, *corners in boxes:
            x, y, x2, y2 = (corner / side for corner, side in zip(corners, (width, height) * 2, strict=True))
            fields = draw.choice([[(x + x2) / 2, (y + y2) / 2, x2 - x, y2 - y], [x, y, x2, y, (x + x2) / 2, y2]])
            lines.append(draw.choice(" \t").join(map(str, [names.index(kind), *fields])))
        if lines or draw.random() < 0.5:
            files[Path("labels", name).with_suffix(".txt")] = draw.choice(["\n", "\r\n", "\r"]).join(lines)
    return files


def voc(draw, names, images):
    files = {}
    for name, (size, boxes) in images.items():
        text = "<size><width>{}</width><height>{}</height></size>".format(*draw.choice([size, (0, 0)]))
        for kind, crowd, *corners in boxes:
            pairs = draw.sample(list(zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)), 4)
            box = "".join(f"<{tag}>{corner}</{tag}>" for tag, corner in pairs)
            text += f"<object><name>{escape(kind)}</name><difficult>{crowd:d}</difficult>"
            text += f"<bndbox>{box}</bndbox></object>"
        files[Path("Annotations", name).with_suffix(".xml")] = f"<annotation>{text}</annotation>"
    return files


def contents(dataset, folder):
    return {
        Path(record["file_name"]).relative_to(folder).as_posix(): (
            (record["width"], record["height"]),
            sorted(
                (dataset.class_names[box["category_id"]], box["iscrowd"], *(round(x, 6) for x in box["bbox"]))
                for box in record["annotations"]
            ),
        )
        for record in dataset.records
    }


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("write", [coco, yolo, voc])
def test_labels_read_back_and_survive_conversion(make_tree, write, seed):
    draw = random.Random(seed)
    names = draw.sample(NAMES, draw.randint(1, 5))
    images = random_images(draw, names)
    root = make_tree(write(draw, names, images) | {f"images/{name}": size for name, (size, _) in images.items()})
    expected = {
        name: (size, sorted((kind, crowd and write is not yolo, *corners) for kind, crowd, *corners in boxes))
        for name, (size, boxes) in images.items()
    }
    dataset = load_labelled(str(root), split="all")  # the images lie in folders of any names
    write_coco(dataset, root / "converted.json", root / "images")
    converted = load_labelled(str(root / "converted.json"))
    assert contents(dataset, root / "images") == contents(converted, root / "images") == expected
    assert dataset.class_names == converted.class_names and (write is voc or dataset.class_names == names)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("per_image", [False, True])
def test_bdd100k_frames_read_back(make_tree, per_image, seed):
    draw = random.Random(seed)
    classes = {"car": "car", "pedestrian": "person", "bike": "bicycle", "motor": "motorcycle", "traffic sign": None}
    frames, expected = {}, []
    for number, (_, boxes) in enumerate(random_images(draw, list(classes)).values()):
        time = draw.choice(["daytime", "night", "dawn/dusk"]) if number else "daytime"
        keys = ("x1", "y1", "x2", "y2")
        labels = [{"category": kind, "box2d": dict(zip(keys, corners, strict=True))} for kind, _, *corners in boxes]
        own = {"frames": [{"objects": labels}]} if per_image else {"labels": labels or None}
        frames[number] = {"name": f"{number}" + ".jpg" * (not per_image), "attributes": {"timeofday": time}, **own}
        if time == "daytime":
            kept = [(classes[kind], [x1, y1, x2 + 1, y2 + 1]) for kind, _, x1, y1, x2, y2 in boxes if classes[kind]]
            expected.append((f"{number}.jpg", kept))
    files = {f"labels/{number}.json": frame for number, frame in frames.items()}
    files = files if per_image else {"labels": draw.sample(list(frames.values()), len(frames))}
    root = make_tree({name: json.dumps(content, indent=draw.choice([None, 2])) for name, content in files.items()})
    images = read_frames(root / "labels", "", ["daytime"])["daytime"]
    assert [(image.file_name, [box[:2] for box in image.boxes]) for image in images] == expected
