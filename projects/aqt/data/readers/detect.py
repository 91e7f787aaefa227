"""Telling the format of the labels at a path."""

from pathlib import Path

from aqt.data.documents import YAML_SUFFIXES, reading
from aqt.data.images import find_files
from aqt.data.readers.coco import read_coco
from aqt.data.readers.labels import Labels
from aqt.data.readers.splits import split_folder, split_of_images
from aqt.data.readers.voc import read_voc
from aqt.data.readers.yolo import find_names_file, read_yolo
from aqt.errors import InputError

_FORMATS = "labels are a COCO .json file, a YOLO folder or data.yaml, or a Pascal VOC folder"


def read_labels(path: Path, images: Path | None = None, split: str = "") -> Labels:
    """Read COCO, YOLO or Pascal VOC labels. `split` chooses where the path holds several."""
    if images:
        with reading(images):
            if not images.is_dir():
                raise ValueError("no such folder of images")
        split = split_of_images(images) or split
    with reading(path):
        if path.is_dir():
            return _read_folder(split_folder(path, split), images, split)
        if path.suffix.lower() == ".json":
            return read_coco(path, images)
        if path.suffix.lower() in YAML_SUFFIXES:
            return read_yolo(path, images, split)
        if path.absolute().parent.parent.name == "ImageSets":
            return read_voc(path, images, split)
    raise InputError(f"{path}: not a known kind of file; {_FORMATS}")


def _read_folder(folder: Path, images: Path | None, split: str) -> Labels:
    files = find_files(folder, (".xml", ".txt", ".json"))
    suffixes = {file.suffix.lower() for file in files}
    is_yolo = ".txt" in suffixes and find_names_file(folder) is not None
    if ".xml" in suffixes:
        stems = {file.stem for file in files if file.suffix.lower() == ".xml"}
        if is_yolo and any(file.suffix.lower() == ".txt" and file.stem in stems for file in files):
            raise InputError(f"{folder} holds both Pascal VOC and YOLO labels; give the folder of one kind")
        return read_voc(folder, images, split)
    json_files = [file for file in files if file.suffix.lower() == ".json"]
    if is_yolo or (files and not json_files):
        return read_yolo(folder, images, split)
    if len(json_files) == 1:
        return read_coco(json_files[0], images)
    if json_files:
        raise InputError(f"{folder} holds {len(json_files)} JSON files; give one, such as {json_files[0]}")
    raise InputError(f"{folder} holds no labels; {_FORMATS}")
