"""COCO JSON: one file for many images, with boxes in pixels."""

import math
import os
from pathlib import Path
from typing import Any

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request, checked_name, flag, numbers
from aqt.data.formats.layout import LABEL_FOLDERS, image_folders_near, is_derived_folder
from aqt.data.formats.shapes import polygon_box, rotated_box
from aqt.data.formats.split_names import split_mentioned, split_named
from aqt.data.formats.splits import split_left_to_images
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading, shortened

_LISTS = ("images", "annotations", "categories")


def is_coco(document: object) -> bool:
    """Whether parsed JSON has the three lists of COCO labels."""
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in _LISTS)


def read_coco(path: Path, coco: Any, request: Request) -> Labels:
    """Read COCO labels from `coco`, the parsed JSON of the file at `path`. No image is opened."""
    for key in _LISTS:
        if not isinstance(coco, dict) or not isinstance(coco.get(key), list):
            raise InputError(f"{path}: not COCO labels: there is no list '{key}' at the top")

    names: dict[str, str] = {}
    for index, category in enumerate(coco["categories"]):
        with reading(f"{path}, categories[{index}]"):
            names[_new_id(category, names)] = checked_name(category["name"])

    by_id: dict[str, ImageLabels] = {}
    for index, image in enumerate(coco["images"]):
        origin = f"{path}, images[{index}]"
        with reading(origin):
            size = numbers([image.get("width") or 0, image.get("height") or 0], "width and height")
            labels = ImageLabels(origin, image["file_name"].strip(), size=tuple(size), image_id=image["id"])
            by_id[_new_id(image, by_id)] = labels

    all_are_masks = all(map(_is_crowd_mask, coco["annotations"]))
    for index, annotation in enumerate(coco["annotations"]):
        origin = f"{path}, annotations[{index}]"
        with reading(origin):
            for key, known in (("image_id", by_id), ("category_id", names)):
                if _id(annotation[key]) not in known:
                    raise ValueError(f"{key} {annotation[key]!r} is not defined in the file")
            box = _box(annotation, names[_id(annotation["category_id"])])
            if _is_single_object(annotation, all_are_masks):
                box = box._replace(crowd=False)
                request.summary.count("masks are marked iscrowd by the export, and are read as single objects", origin)
            by_id[_id(annotation["image_id"])].boxes.append(box)

    used = {box.class_name for image in by_id.values() for box in image.boxes}
    # Roboflow adds a parent category that no box has.
    parents = set()
    for category in coco["categories"]:
        if category.get("supercategory") != category["name"]:
            parents.add(str(category.get("supercategory")))
    class_names = [name for name in names.values() if name in used or name not in parents]
    info = _optional_map(coco, "info")
    protocol = shortened(info.get("protocol") or "COCO labels")
    result = request.labels(class_names, list(by_id.values()), _image_folders(path, info), protocol)
    result.exact_folders = [path.parent.parent]
    if "image_folder" not in info:  # What `write_coco` wrote is one split, however many folders it joined.
        result.split_by_images = split_left_to_images(path, request)
    return result


def _id(value: object) -> str:
    """An id as a string, since exports mix 7, 7.0 and "7"."""
    if type(value) not in (int, str) and not (isinstance(value, float) and math.isfinite(value)):
        raise ValueError(f"an id must be a number or a string, not {value!r:.80}")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _new_id(entry: dict, known: dict) -> str:
    if _id(entry["id"]) in known:
        raise ValueError(f"the id {entry['id']!r} is used twice")
    return _id(entry["id"])


def _box(annotation: dict, class_name: str) -> Box:
    crowd = flag(annotation.get("iscrowd"), "iscrowd")
    if crowd and annotation.get("difficult") == 1:  # as `write_coco` marks Pascal VOC's difficult objects
        return Box(class_name, _corners(annotation), difficult=True)
    return Box(class_name, _corners(annotation), crowd)


def _corners(annotation: dict) -> list[float]:
    outlines = annotation.get("segmentation")
    if not annotation.get("bbox") and outlines and isinstance(outlines, list):
        return polygon_box(numbers([value for outline in outlines for value in outline], "segmentation"))
    bbox = annotation["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"bbox must be [x, y, width, height], without a rotation or a score, not {bbox!r:.80}")
    x, y, width, height = numbers(bbox, "bbox")
    corners = [x, y, x + width, y + height]
    if outlines:  # Then bbox is the box around them.
        return corners
    if annotation.get("rotation") or annotation.get("angle"):
        raise ValueError("the rotation has no known unit or centre; export the upright boxes around rotated ones")
    # CVAT keeps the box as it was before turning.
    (degrees,) = numbers([_optional_map(annotation, "attributes").get("rotation") or 0], "the rotation")
    return rotated_box(corners, degrees)


def _optional_map(entry: dict, key: str) -> dict:
    """The map under a key, or an empty one. Tools also put lists and strings there."""
    value = entry.get(key)
    return value if isinstance(value, dict) else {}


def _is_crowd_mask(annotation: object) -> bool:
    if not isinstance(annotation, dict):
        return False
    return isinstance(annotation.get("segmentation"), dict) and annotation.get("iscrowd") in (1, "1")


def _is_single_object(annotation: dict, all_are_masks: bool) -> bool:
    """Whether a mask is one object despite its iscrowd. Some tools set that on every run-length mask."""
    attributes = _optional_map(annotation, "attributes")
    if not _is_crowd_mask(annotation) or attributes.get("is_crowd") or attributes.get("iscrowd"):
        return False
    return all_are_masks or "occluded" in attributes  # CVAT gives each annotation that attribute.


def _image_folders(path: Path, info: dict) -> list[Path]:
    """The folder that `write_coco` recorded, those named after the file or its split, and the usual ones."""
    here, above = path.parent, path.parent.parent
    folders = []
    if isinstance(info.get("image_folder"), str):
        folders.append(here / info["image_folder"])
    parents = [parent for parent in (here, here / "images", above, above / "images") if parent.is_dir()]
    name = path.stem.removeprefix("instances_")
    if name.lower() not in LABEL_FOLDERS and not is_derived_folder(name):  # labels/ beside labels.json has masks
        folders += [parent / name for parent in parents]
    split = split_mentioned(name)
    if split and not split_named(here.name):
        for parent in parents:
            folders += [child for child in sorted(parent.glob("*/")) if split_named(child.name) == split]
    return [*(Path(os.path.normpath(folder)) for folder in folders), *image_folders_near(path)]
