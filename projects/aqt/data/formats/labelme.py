"""LabelMe, and tools such as AnyLabeling that share its format: one JSON file an image, with shapes in pixels."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aqt.data.formats.labels import NOT_BOXES, Box, ImageLabels, Labels, Request, checked_name, flag, numbers
from aqt.data.formats.locate import FileFinder, written_path
from aqt.data.formats.per_image import read_per_image
from aqt.data.formats.shapes import ellipse_box, polygon_box
from aqt.data.labelled import class_key
from aqt.runtime import limits
from aqt.runtime.text_files import read_json, reading

_RECTANGLES = ("rectangle", "oriented_rectangle", "rotation")  # a rotated one lists its four corners
_OUTLINES = ("polygon", "mask")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(document: object) -> bool:
    """Whether parsed JSON is a LabelMe file."""
    return isinstance(document, dict) and "shapes" in document and "imagePath" in document


def read_labelme(path: Path, files: Sequence[Path], request: Request) -> Labels:
    """Read the LabelMe `files` of a folder, or those that a list names."""
    folder = path.parent if path.is_file() else path
    read_file = partial(_read_file, request=request, finder=FileFinder(folder))
    return read_per_image(path, files, request, read_file, "LabelMe labels")


def _read_file(file: Path, image_name: str, request: Request, finder: FileFinder) -> ImageLabels:
    document = read_json(file, limits.LABELME_BYTES)
    with reading(file):
        if not is_labelme(document):
            raise ValueError("not a LabelMe file like the others: it lacks 'shapes' or 'imagePath'; move it away")
        size = numbers([document.get("imageWidth") or 0, document.get("imageHeight") or 0], "the size")
        # Renaming a pair of files leaves imagePath stale, so the image beside the labels comes first.
        if not request.images and not _has_image_beside(file, finder):
            stated = file.parent / written_path(document["imagePath"] or "")
            if stated.is_file():
                image_name = str(stated.resolve())
        shapes = list(document["shapes"])

    image = ImageLabels(str(file), image_name, size=tuple(size))
    groups: dict[tuple[str, object], int] = {}  # where in `image.boxes` an object of several parts is
    for index, shape in enumerate(shapes):
        origin = f"{file}, shapes[{index}]"
        with reading(origin):
            kind, name = class_key(shape.get("shape_type") or "polygon"), checked_name(shape["label"])
            corners = _corners(kind, shape["points"])
            group = name, shape.get("group_id")
            is_part = kind in _OUTLINES and shape.get("group_id") is not None
            if corners is None:
                request.summary.count(NOT_BOXES, origin)
            elif name == "__ignore__":
                request.summary.count("__ignore__ regions are left out", origin)
            elif is_part and group in groups:
                earlier = image.boxes[groups[group]]
                image.boxes[groups[group]] = earlier._replace(corners=polygon_box(earlier.corners + corners))
                request.summary.count("shapes were merged with another of their group", origin)
            else:
                if is_part:
                    groups[group] = len(image.boxes)
                image.boxes.append(Box(name, corners, difficult=flag(shape.get("difficult"), "difficult")))
    return image


def _has_image_beside(file: Path, finder: FileFinder) -> bool:
    name = file.parent.relative_to(finder.path, walk_up=True) / file.stem
    return bool(finder.in_place(name.as_posix()))


def _corners(kind: str, points: list[list[float]]) -> list[float] | None:
    coordinates = numbers([value for point in points for value in point], "points")
    if kind == "circle":
        x, y, edge_x, edge_y = coordinates
        radius = math.hypot(edge_x - x, edge_y - y)
        return ellipse_box(x, y, radius, radius)
    if kind == "mask":  # its two points are the first and the last pixel
        x1, y1, x2, y2 = polygon_box(coordinates)
        return [x1, y1, x2 + 1, y2 + 1]
    if kind in (*_RECTANGLES, *_OUTLINES):
        return polygon_box(coordinates)
    if kind not in _WITHOUT_AREA:
        raise ValueError(f"the shape_type {kind!r:.80} is not known; draw a rectangle or a polygon")
    return None
