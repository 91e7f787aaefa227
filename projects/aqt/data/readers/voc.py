"""Pascal VOC: one XML file an image."""

from pathlib import Path
from xml.etree import ElementTree

from aqt.data import limits
from aqt.data.documents import read_xml, reading, shortened, text_lines
from aqt.data.images import find_files
from aqt.data.readers.labels import Box, ImageLabels, Labels, flag, numbers
from aqt.data.readers.splits import choose_split, split_folder, split_named
from aqt.errors import InputError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path, images: Path | None = None, split: str = "") -> Labels:
    """`path` is a folder with XML files somewhere below it, or a list such as ImageSets/Main/val.txt."""
    path = path.absolute()
    if lists := _image_sets(path):
        path = choose_split(path, lists, split)
    root = path.parents[2] if path.is_file() else path
    usual = (root / name for name in ("Annotations", "annotations", "labels"))
    folder = next((folder for folder in usual if find_files(folder, (".xml",))), root)
    if path.is_file():
        files = [folder / f"{line}.xml" for _, line in text_lines(path, limits.IMAGE_LIST_BYTES)]
    else:
        folder = split_folder(folder, split)
        files = find_files(folder, (".xml",))
    labelled = [read_voc_file(file, folder) for file in files]
    class_names = sorted({box.class_name for image in labelled for box in image.boxes}, key=_alphabetical)
    folders = [images] if images else _usual_image_folders(folder)
    return Labels(class_names, labelled, folders, "Pascal VOC labels; difficult objects are not scored")


def _image_sets(path: Path) -> dict[str, Path]:
    """The training and validation lists of the dataset that `path` is, holds, or is the Annotations folder of."""
    above = [path.parent] if path.name.lower() == "annotations" else []
    candidates = [path, *above, *sorted(path.glob("VOC*"))]
    folders = [folder for root in candidates if (folder := root / "ImageSets" / "Main").is_dir()]
    if len(folders) > 1:
        raise InputError(f"{path} holds several datasets; give one, such as {folders[0].parents[1]}")
    for folder in folders:
        lists = {split_named(file.stem) or file.stem.lower(): file for file in find_files(folder, (".txt",))}
        for train, val in (("train", "val"), ("trainval", "test"), ("train", "test")):
            if train in lists and val in lists:
                return {"train": lists[train], "val": lists[val]}
        if len(lists) > 1:
            names = shortened(", ".join(file.name for file in lists.values()))
            raise InputError(f"{folder} has several lists, but no train.txt and val.txt; give one of them: {names}")
    return {}


def read_voc_file(file: Path, folder: Path) -> ImageLabels:
    """The image is named after the file's path in `folder`, since <filename> is often wrong."""
    with reading(file):
        root = read_xml(file)
        if root.tag != "annotation":
            raise ValueError(f"not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
        size = numbers([root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height")], "the size")
    image = ImageLabels(str(file), str(file.relative_to(folder).with_suffix("")), size=tuple(size))
    for number, element in enumerate(root.findall("object"), 1):
        with reading(f"{file}, object {number}"):
            corners = numbers([_text(element, f"bndbox/{tag}") for tag in _CORNERS], ", ".join(_CORNERS))
            difficult = flag(element.findtext("difficult"), "difficult")
            image.boxes.append(Box(_text(element, "name"), corners, crowd=difficult))
    return image


def _text(element: ElementTree.Element, tag: str) -> str:
    text = element.findtext(tag, "").strip()
    if not text:
        raise KeyError(tag)
    return text


def _alphabetical(name: str) -> tuple[str, str]:
    return name.casefold(), name


def _usual_image_folders(folder: Path) -> list[Path]:
    above = folder.parent
    beside = [above / "JPEGImages", above / "images"]
    same_split = [above.parent / name / folder.name for name in ("JPEGImages", "images")]
    return [folder, *beside, *same_split]
