"""Checking what a reader found against the images, the same way for every format."""

import logging
from collections.abc import Iterable
from pathlib import Path

from detectron2.structures import BoxMode

from aqt.data.formats.labels import Box, ImageLabels, Labels
from aqt.data.formats.locate import locate_images
from aqt.data.formats.splits import images_in_split
from aqt.data.images.reading import image_size
from aqt.data.labelled import LabelledSet, class_key, class_spelling
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_SWAPPED = "boxes had swapped corners"
_CLIPPED = "boxes were clipped"
_DROPPED = "boxes were dropped as empty or outside"
_ROUNDING = 0.05  # in pixels: a box that leaves the image by less is not worth counting


def distinct_classes(names: Iterable[str]) -> list[str]:
    """Remove repeated class names, ignoring case and spacing. Each keeps its first spelling and position."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(class_key(name), class_spelling(name))
    return list(spellings.values())


def check_labels(name: str, labels: Labels) -> LabelledSet:
    """Turn a reader's labels into Detectron2 records: find each image, check its size, and clip the boxes to it.

    Args:
        name: the dataset as the user gave it, for messages.

    Raises:
        InputError: an image is missing, ambiguous or of another size, or its folders may be several splits.
    """
    if not labels.images:
        raise InputError(f"{name}: no labelled images")
    if not labels.class_names:
        raise InputError(f"{name}: no classes")
    _refuse_fractions(name, labels)
    class_names = distinct_classes(labels.class_names)
    indices = {class_key(class_name): index for index, class_name in enumerate(class_names)}
    if len(class_names) < len({class_spelling(each) for each in labels.class_names}):
        labels.summary.note("Classes whose names differ only in letter case are merged")
    files = locate_images(labels)
    in_split = images_in_split(labels, files)
    records = []
    for number, (image, file) in enumerate(zip(labels.images, files, strict=True), 1):
        if file not in in_split:
            continue
        width, height = _checked_size(image, file)
        annotations = [_annotation(box, indices) for box in _repaired_boxes(image, width, height, labels)]
        if not image.has_label_file:
            labels.summary.count("images have no label file and count as background", file)
        elif not annotations:
            labels.summary.count("images have no boxes and count as background", file)
        image_id = number if image.image_id is None else image.image_id
        records.append(
            {
                "file_name": str(file),
                "height": height,
                "width": width,
                "image_id": image_id,
                "annotations": annotations,
            }
        )
    labelled = LabelledSet(name, class_names, records, labels.protocol, summary=labels.summary.lines())
    for line in labelled.summary:
        logger.warning("%s: %s", name, line)
    boxes, first = sum(labelled.box_counts()), records[0]["file_name"]
    logger.info("%s: %d boxes in %d images, such as %s", name, boxes, len(records), first)
    return labelled


def _repaired_boxes(image: ImageLabels, width: int, height: int, labels: Labels) -> list[Box]:
    """The image's boxes in pixels, without empty ones and duplicates. The summary counts each repair."""
    boxes, seen = [], set()
    for box in image.boxes:
        corners, repair = _fit_to_image(box.corners, width, height, labels.relative)
        if repair:
            labels.summary.count(repair, image.origin)
        if repair == _DROPPED:
            continue
        identity = (class_key(box.class_name), box.crowd, box.difficult, *(round(value, 2) for value in corners))
        if labels.merge_duplicates and identity in seen:
            labels.summary.count("duplicate boxes were dropped", image.origin)
            continue
        seen.add(identity)
        if box.difficult:
            labels.summary.count("difficult objects are neither trained on nor scored", image.origin)
        elif box.crowd:
            labels.summary.count("crowd regions (iscrowd) are neither trained on nor scored", image.origin)
        boxes.append(box._replace(corners=corners))
    return boxes


def _annotation(box: Box, class_indices: dict[str, int]) -> dict:
    annotation = {
        "bbox": box.corners,
        "bbox_mode": BoxMode.XYXY_ABS,
        "category_id": class_indices[class_key(box.class_name)],
        "iscrowd": int(box.crowd or box.difficult),  # which keeps it out of training, also in Detectron2
    }
    if box.difficult:
        annotation["difficult"] = 1
    if box.area is not None:
        annotation["area"] = box.area
    return annotation


def _refuse_fractions(name: str, labels: Labels) -> None:
    largest = max((max(box.corners) for image in labels.images for box in image.boxes), default=0)
    if not labels.relative and 0 < largest <= 1.5:
        raise InputError(f"{name}: the boxes are fractions of the image's size; this format needs pixels")


def _checked_size(image: ImageLabels, file: Path) -> tuple[int, int]:
    size = image_size(file)
    if all(image.size) and image.size != size:
        cause = "an EXIF rotation was ignored" if image.size == size[::-1] else "it was resized"
        raise InputError(
            f"{image.origin}: the labels are for {image.size[0]:g}x{image.size[1]:g} pixels, but {file} has "
            f"{size[0]}x{size[1]}; perhaps {cause}"
        )
    return size


def _fit_to_image(corners: list[float], width: int, height: int, relative: bool) -> tuple[list[float], str]:
    """The box in pixels, ordered and inside the image, and the repair that this took."""
    x1, y1, x2, y2 = corners
    if relative:
        x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
    if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
        return [x1, y1, x2, y2], ""
    left, right = sorted(min(max(x, 0.0), float(width)) for x in (x1, x2))
    top, bottom = sorted(min(max(y, 0.0), float(height)) for y in (y1, y2))
    if left == right or top == bottom:
        return [], _DROPPED
    fitted = [left, top, right, bottom]
    if x1 > x2 or y1 > y2:
        return fitted, _SWAPPED
    overhang = max(-x1, -y1, x2 - width, y2 - height)
    if overhang > _ROUNDING:
        return fitted, _CLIPPED
    return fitted, ""
