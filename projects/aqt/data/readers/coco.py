"""COCO JSON."""

import math
from pathlib import Path

from aqt.data import limits
from aqt.data.documents import read_json, reading, shortened
from aqt.data.readers.labels import Box, ImageLabels, Labels, checked_name, flag, numbers
from aqt.errors import InputError


def read_coco(path: Path, images: Path | None = None) -> Labels:
    coco = read_json(path, limits.COCO_BYTES)
    for key in ("images", "annotations", "categories"):
        if not isinstance(coco, dict) or not isinstance(coco.get(key), list):
            raise InputError(f"{path}: not COCO labels: there is no list '{key}' at the top")

    names: dict[str, str] = {}
    for index, category in enumerate(coco["categories"]):
        with reading(f"{path}, categories[{index}]"):
            names[_new_id(category, names)] = checked_name(category["name"])

    by_id: dict[str, ImageLabels] = {}
    for index, image in enumerate(coco["images"]):
        with reading(origin := f"{path}, images[{index}]"):
            size = numbers([image.get("width") or 0, image.get("height") or 0], "width and height")
            labels = ImageLabels(origin, image["file_name"].strip(), size=tuple(size), image_id=image["id"])
            by_id[_new_id(image, by_id)] = labels

    for index, annotation in enumerate(coco["annotations"]):
        with reading(f"{path}, annotations[{index}]"):
            for key, known in (("image_id", by_id), ("category_id", names)):
                if _id(annotation[key]) not in known:
                    raise ValueError(f"{key} {annotation[key]!r} is not defined in the file")
            box = _box(annotation, names[_id(annotation["category_id"])])
            by_id[_id(annotation["image_id"])].boxes.append(box)

    used = {box.class_name for image in by_id.values() for box in image.boxes}
    # Roboflow adds a parent category that no box has.
    parents = {str(c.get("supercategory")) for c in coco["categories"] if c.get("supercategory") != c["name"]}
    class_names = [name for name in names.values() if name in used or name not in parents]
    info = coco.get("info")
    protocol = info.get("protocol") if isinstance(info, dict) else None
    folders = [images] if images else _usual_image_folders(path.absolute())
    return Labels(class_names, list(by_id.values()), folders, shortened(protocol or "COCO labels"))


def _id(value: object) -> str:
    """Exports mix 7, 7.0 and "7"."""
    if type(value) not in (int, str) and not (isinstance(value, float) and math.isfinite(value)):
        raise ValueError(f"an id must be a number or a string, not {value!r:.80}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _new_id(entry: dict, known: dict) -> str:
    if _id(entry["id"]) in known:
        raise ValueError(f"the id {entry['id']!r} is used twice")
    return _id(entry["id"])


def _box(annotation: dict, class_name: str) -> Box:
    bbox = annotation["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"bbox must be [x, y, width, height], not {bbox!r:.80}")
    x, y, width, height = numbers(bbox, "bbox")
    return Box(class_name, [x, y, x + width, y + height], flag(annotation.get("iscrowd"), "iscrowd"))


def _usual_image_folders(path: Path) -> list[Path]:
    """The layouts of COCO itself, CVAT, Label Studio, FiftyOne and Roboflow."""
    split, here, above = path.stem.removeprefix("instances_"), path.parent, path.parent.parent
    folders = [here / split, here / "images" / split, above / split, above / "images" / split]
    return [*folders, here / "images", here, above / "images"]
