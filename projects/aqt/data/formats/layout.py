"""The folders in which labelling tools keep images and labels, such as images/train beside labels/train."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from aqt.data.images.reading import IMAGE_SUFFIXES, find_files

# In lower case, the likeliest first. KITTI has image_2 and label_2, and FiftyOne keeps images in data.
IMAGE_FOLDERS = ("images", "jpegimages", "image_2", "image", "imgs", "img", "data")
LABEL_FOLDERS = ("labels", "annotations", "label_2", "label", "annotation", "xmls", "xml")
_DERIVED = re.compile(r"(?i)(.*[_ -])?(masks?|thumb(nail)?s?|previews?|overlays?|depth)|segmentation.*")


def is_derived_folder(name: str) -> bool:
    """Whether a folder of this name holds masks or previews, which are named like the images that they show."""
    return bool(_DERIVED.fullmatch(name))


def subfolders(folder: Path, names: Sequence[str]) -> list[Path]:
    """The subfolders that have one of these lower-case names in any letter case, in the order of `names`."""
    try:
        with os.scandir(folder) as entries:
            found = [Path(entry) for entry in entries if entry.name.lower() in names and entry.is_dir()]
    except OSError:  # It is only a guess that the folder is there, and ours to list.
        return []
    return sorted(found, key=lambda path: (names.index(path.name.lower()), path.name))


def first_holding(folders: Sequence[Path], suffixes: Collection[str] = IMAGE_SUFFIXES) -> Path | None:
    """The first of the folders that has a file with one of these suffixes at any depth."""
    return next((folder for folder in folders if find_files(folder, suffixes)), None)


def image_folders_for(label_folder: Path) -> list[Path]:
    """The existing folders that mirror a folder of labels: images/train for labels/train."""
    return _mirrors(label_folder, LABEL_FOLDERS, IMAGE_FOLDERS)


def label_folders_for(image_folder: Path) -> list[Path]:
    """The existing folders that mirror a folder of images: labels/train for images/train."""
    return _mirrors(image_folder, IMAGE_FOLDERS, LABEL_FOLDERS)


def image_names(label_files: Sequence[Path], label_folder: Path) -> list[str]:
    """The path of each label file's image, without a suffix, from the folder that mirrors `label_folder`.

    That is the label file's own path, but day/labels/1.txt belongs to day/images/1.
    """
    image_parents = {}
    for parent in {file.parent for file in label_files}:
        mirrors = [folder for folder in image_folders_for(parent) if folder.is_relative_to(label_folder)]
        image_parents[parent] = (first_holding(mirrors) or parent).relative_to(label_folder)
    return [(image_parents[file.parent] / file.stem).as_posix() for file in label_files]


def image_folders_near(label_file: Path) -> list[Path]:
    """Where COCO, CVAT, Label Studio, FiftyOne and Roboflow put the images of a file that labels many."""
    here, above = label_file.parent, label_file.parent.parent
    return [*subfolders(here, IMAGE_FOLDERS), here, *subfolders(above, ("images", "jpegimages"))]


def _mirrors(folder: Path, own_names: Sequence[str], other_names: Sequence[str]) -> list[Path]:
    for parent in (folder, *folder.parents):
        if parent.name.lower() in own_names:
            mirrors = [other / folder.relative_to(parent) for other in subfolders(parent.parent, other_names)]
            existing = [mirror for mirror in mirrors if mirror.is_dir()]
            if existing:
                return existing
    return []
