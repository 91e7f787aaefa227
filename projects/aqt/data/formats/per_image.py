"""What Pascal VOC, KITTI and LabelMe share: one label file an image, which has that image's name."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from aqt.data.formats.labels import ImageLabels, Labels, Request, classes_in
from aqt.data.formats.layout import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    first_holding,
    image_folders_for,
    image_names,
    subfolders,
)
from aqt.data.formats.lists import choose_list, dataset_folder, listed_names
from aqt.data.formats.locate import FileFinder, stem_key
from aqt.data.formats.splits import files_below, images_of_split, split_folders, split_left_to_images
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

# Reads one label file, given the likely name of its image.
ReadFile = Callable[[Path, str], ImageLabels]


def read_per_image(path: Path, files: Sequence[Path], request: Request, read_file: ReadFile, protocol: str) -> Labels:
    """Read the requested split of a dataset with one label file an image. Its classes are sorted by name.

    Args:
        path: the dataset's folder, a folder of labels in it, or a list of images.
        files: all label files below that folder, or of the list's dataset.
    """
    image_list: Path | None
    if path.is_file():
        root, image_list = dataset_folder(path), path
    else:
        root, image_list = path, choose_list(path, files, request)
    if image_list:
        label_folder = _label_folder(root, files)
        files = _listed_files(image_list, label_folder, files)
    else:
        parts = split_folders(root, files, request)
        root = Path(os.path.commonpath(parts))
        files = files_below(parts, files)
        label_folder = _label_folder(root, files)

    names = image_names(files, label_folder)
    images = [read_file(file, name) for file, name in zip(files, names, strict=True)]
    siblings = subfolders(label_folder.parent, ("jpegimages", "images"))
    folders = [label_folder, *image_folders_for(label_folder), *subfolders(root, IMAGE_FOLDERS), *siblings, root]
    labels = request.labels(classes_in(images), images, folders, protocol)
    if request.images:
        labels.image_folders = [images_of_split(request.images, label_folder)]
    if image_list:
        labels.covers_folder = False
    else:
        labels.split_by_images = split_left_to_images(root, request)
        labels.joins_image_folders = len({file.parent for file in files}) > 1  # as those of the labels were joined
    return labels


def _label_folder(root: Path, files: Sequence[Path]) -> Path:
    """The folder from which a label file has the same path as its image has from the folder of images."""
    shared = Path(os.path.commonpath({file.parent for file in files} or [root]))
    for folder in reversed((shared, *shared.parents)):
        if folder.is_relative_to(root) and folder.name.lower() in LABEL_FOLDERS:
            return folder
    has_images_beside_labels = first_holding([shared]) is not None
    return root if has_images_beside_labels else shared


def _listed_files(image_list: Path, label_folder: Path, files: Sequence[Path]) -> list[Path]:
    suffix = files[0].suffix.lower() if files else ".xml"
    finder = FileFinder(label_folder, suffixes=(suffix,))
    stems = {stem_key(file.stem) for file in files}
    listed = []
    for origin, name in listed_names(image_list, stems):
        found = finder.in_place(name) or finder.similar(name)
        if len(found) > 1:
            raise InputError(f"{origin}: {shortened(name)} could be {found[0]} or {found[1]}; list its folder too")
        listed += found or [label_folder / f"{name.lstrip('/')}{suffix}"]  # Reading it will say that it is missing.
    return list(dict.fromkeys(listed))  # VoTT lists an image once for each box.
