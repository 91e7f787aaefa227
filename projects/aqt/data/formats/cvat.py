"""CVAT for images: one XML file for a task or a project, with shapes in pixels."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from aqt.data.formats.labels import NOT_BOXES, Box, ImageLabels, Labels, Request, checked_name, classes_in, numbers
from aqt.data.formats.layout import image_folders_near
from aqt.data.formats.shapes import ellipse_box, polygon_box, rotated_box
from aqt.data.formats.split_names import split_named
from aqt.data.formats.splits import ALL, choose_split, note_joined, split_left_to_images
from aqt.data.formats.summary import Summary
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_xml, reading

_KINDS_WITH_BOXES = ("any", "bbox", "rectangle", "polygon", "ellipse", "mask")


def read_cvat(path: Path, request: Request) -> Labels:
    """Read CVAT's annotations.xml. The subsets of a project are its splits."""
    root = read_xml(path, limits.CVAT_BYTES)
    if root.find("track") is not None:
        raise InputError(f"{path} is in the format 'CVAT for video'; export 'CVAT for images', with the images")
    subsets = defaultdict(list)
    for element in root.findall("image"):
        subsets[element.get("subset", "")].append(element)
    if not subsets:
        raise InputError(f"{path}: not Pascal VOC, which starts with <annotation>, and not CVAT: it has no <image>")

    chosen = list(subsets)
    if request.split == ALL:
        note_joined(chosen, "subsets", request.summary)
    elif len(chosen) > 1:
        chosen = [choose_split(path, dict.fromkeys(subsets, ()), request.split, "subsets")]
    images = []
    for subset in chosen:
        # A project keeps the images of each subset in a folder, and names may repeat between them.
        has_own_folder = len(subsets) > 1 or (path.parent / "images" / subset).is_dir()
        folder = subset if has_own_folder else ""
        images += [_read_image(element, path, folder, request.summary) for element in subsets[subset]]

    with reading(path):
        class_names = [*_declared_classes(root), *classes_in(images)]
    labels = request.labels(class_names, images, image_folders_near(path), "CVAT labels")
    if len(subsets) == 1:
        labels.split_by_images = split_left_to_images(path, request)
        labels.joins_image_folders = bool(split_named(chosen[0]))
    return labels


def _declared_classes(root: Element) -> list[str]:
    names = []
    for label in root.findall("meta/*/labels/label"):
        if label.findtext("type", "any") in _KINDS_WITH_BOXES:
            names.append(checked_name(label.findtext("name")))
    return names


def _read_image(element: Element, path: Path, folder: str, summary: Summary) -> ImageLabels:
    origin = f"{path}, image {element.get('id', '')}"
    with reading(origin):
        size = numbers([element.get("width") or 0, element.get("height") or 0], "width and height")
        image = ImageLabels(origin, Path(folder, element.attrib["name"]).as_posix(), size=tuple(size))
        for shape in element:
            corners = _corners(shape)
            if corners is None:
                summary.count(NOT_BOXES, origin)
            else:
                image.boxes.append(Box(checked_name(shape.attrib["label"]), corners))
    return image


def _corners(shape: Element) -> list[float] | None:
    def values(*keys: str) -> list[float]:
        return numbers([shape.attrib[key] for key in keys], ", ".join(keys))

    (degrees,) = numbers([shape.get("rotation") or 0], "the rotation")
    match shape.tag:
        case "box":
            return rotated_box(values("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            x, y, radius_x, radius_y = values("cx", "cy", "rx", "ry")
            return ellipse_box(x, y, radius_x, radius_y, degrees)
        case "polygon":
            return polygon_box(numbers(shape.attrib["points"].replace(";", ",").split(","), "points"))
        case "mask":
            left, top, width, height = values("left", "top", "width", "height")
            return [left, top, left + width, top + height]
    return None
