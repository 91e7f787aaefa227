"""Pascal VOC: one XML file an image."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request, flag, numbers
from aqt.data.formats.other_formats import refuse_other_xml
from aqt.data.formats.per_image import read_per_image
from aqt.data.formats.shapes import centred_box, rotated_box
from aqt.runtime.text_files import read_xml, reading

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED = ("cx", "cy", "w", "h", "angle")


def read_voc(path: Path, files: Sequence[Path], request: Request) -> Labels:
    """Read the Pascal VOC `files` of a folder, or those that a list such as ImageSets/Main/val.txt names."""
    return read_per_image(path, files, request, read_voc_file, "Pascal VOC labels; difficult objects are not scored")


def read_voc_file(file: Path, image_name: str) -> ImageLabels:
    """Read one Pascal VOC file. The caller names the image, since <filename> is often wrong."""
    with reading(file):
        root = read_xml(file)
        refuse_other_xml(file, root)
        if root.tag != "annotation":
            raise ValueError(f"not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
        size = numbers([root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height")], "the size")
    image = ImageLabels(str(file), image_name, size=tuple(size))
    for number, element in enumerate([*root.findall("object"), *root.findall("objects/object")], 1):
        with reading(f"{file}, object {number}"):
            corners = _corners(element)
            difficult = flag(element.findtext("difficult"), "difficult")
            image.boxes.append(Box(_text(element, "name"), corners, difficult=difficult))
    return image


def _corners(element: Element) -> list[float]:
    if element.find("robndbox") is not None:  # roLabelImg, whose angle is in radians
        x, y, width, height, angle = _numbers(element, "robndbox", _ROTATED)
        return rotated_box(centred_box(x, y, width, height), math.degrees(angle))
    corners = _numbers(element, "bndbox", _CORNERS)
    for attribute in element.findall("attributes/attribute"):  # CVAT keeps the box as it was before turning
        if attribute.findtext("name", "").strip() == "rotation":
            (degrees,) = numbers([attribute.findtext("value", "").strip() or 0], "the rotation")
            return rotated_box(corners, degrees)
    return corners


def _numbers(element: Element, parent: str, tags: Sequence[str]) -> list[float]:
    return numbers([_text(element, f"{parent}/{tag}") for tag in tags], ", ".join(tags))


def _text(element: Element, tag: str) -> str:
    text = element.findtext(tag, "").strip()
    if not text:
        raise KeyError(tag)
    return text
