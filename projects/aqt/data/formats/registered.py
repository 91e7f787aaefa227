"""Datasets that a user registered in Detectron2's DatasetCatalog."""

from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from aqt.data.formats.labels import Box, ImageLabels, Labels, flag, numbers
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading


def registered_images(name: str) -> list[Path]:
    """The image files of a registered dataset, which must all exist."""
    records = _records(name)
    with reading(f"{name}, a record"):
        files = [Path(record["file_name"]) for record in records]
    for file in files:
        if not file.is_file():
            raise InputError(f"{name}: the image {file} is missing")
    return files


def read_registered(name: str) -> Labels:
    """The labels of a registered dataset, whose metadata must have `thing_classes`."""
    records = _records(name)  # first: Detectron2's COCO loader sets the classes as it runs
    class_names = list(MetadataCatalog.get(name).get("thing_classes", ()))
    if not class_names:
        raise InputError(f"{name} has no classes: set MetadataCatalog.get({name!r}).thing_classes")
    images: dict[int | str, ImageLabels] = {}
    for index, record in enumerate(records):
        origin = f"{name}, record {index}"
        with reading(origin):
            image_id = record.get("image_id", index)
            if image_id in images:
                raise ValueError(f"the image_id {image_id!r} is used twice")
            boxes = [_box(annotation, class_names) for annotation in record.get("annotations", ())]
            size = numbers([record.get("width", 0), record.get("height", 0)], "width and height")
            images[image_id] = ImageLabels(origin, str(record["file_name"]), boxes, tuple(size), image_id)
    return Labels(class_names, list(images.values()), [], "labels from Detectron2's DatasetCatalog")


def _records(name: str) -> list[dict]:
    try:
        return list(DatasetCatalog.get(name))
    except OSError as error:
        raise InputError(f"{name}: {error}") from None


def _box(annotation: dict, class_names: list[str]) -> Box:
    index = annotation["category_id"]
    if index not in range(len(class_names)):
        raise ValueError(f"category_id {index!r} is not an index into the {len(class_names)} thing_classes")
    bbox, mode = numbers(annotation["bbox"], "bbox"), BoxMode(annotation["bbox_mode"])
    if len(bbox) != 4 or mode not in (BoxMode.XYXY_ABS, BoxMode.XYWH_ABS):
        raise ValueError("a bbox must be four numbers, in XYXY_ABS or XYWH_ABS")
    if mode == BoxMode.XYWH_ABS:
        bbox[2:] = bbox[0] + bbox[2], bbox[1] + bbox[3]
    crowd = flag(annotation.get("iscrowd"), "iscrowd")
    difficult = crowd and annotation.get("difficult") == 1
    return Box(class_names[int(index)], bbox, crowd and not difficult, difficult=difficult)
