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


def path_exists(path: Path) -> bool:
    """Whether a path exists. Unlike `Path.exists`, it raises the `OSError` if a folder on the way may not be read."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def file_names(folder: Path) -> list[str]:
    """The sorted names directly in a folder, without hidden ones. A folder that cannot be listed has none."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each of many names is slow)
    except OSError:  # A folder above the dataset need not be ours to list.
        return []
    return sorted(name for name in names if not name.startswith("."))


def first_holding(folders: Sequence[Path], suffixes: Collection[str] = IMAGE_SUFFIXES) -> Path | None:
    """The first of the folders that has a file with one of these suffixes at any depth, or None."""
    endings = tuple(suffixes)
    for folder in folders:
        # A look at the top spares most walks.
        if any(name.lower().endswith(endings) and (folder / name).is_file() for name in file_names(folder)):
            return folder
        if find_files(folder, suffixes):
            return folder
    return None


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
    prefixes: dict[Path, str] = {}
    names = []
    for file in label_files:
        parent = file.parent
        if parent not in prefixes:
            mirrors = [folder for folder in image_folders_for(parent) if folder.is_relative_to(label_folder)]
            image_parent = (first_holding(mirrors) or parent).relative_to(label_folder)
            prefixes[parent] = "".join(f"{part}/" for part in image_parent.parts)
        names.append(prefixes[parent] + file.stem)
    return names


def image_folders_near(label_file: Path) -> list[Path]:
    """The folders where COCO, CVAT, Label Studio, FiftyOne and Roboflow put a label file's images."""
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
