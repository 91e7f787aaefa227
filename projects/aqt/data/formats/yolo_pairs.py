"""Pairing the images of a YOLO dataset with their label files."""

from pathlib import Path

from aqt.data.formats.labels import ImageLabels, Labels, Request
from aqt.data.formats.layout import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    first_holding,
    image_folders_for,
    image_names,
    is_derived_folder,
    label_folders_for,
    subfolders,
)
from aqt.data.formats.lists import dataset_folder, listed_names
from aqt.data.formats.locate import FileFinder, choose_folder, is_image_name
from aqt.data.formats.split_names import split_named
from aqt.data.formats.splits import has_split_folders, images_of_split
from aqt.data.formats.yolo_config import is_names_file
from aqt.data.formats.yolo_rows import is_yolo_row
from aqt.data.images.reading import find_files
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import first_line, reading

Pairs = dict[Path, Path | None]  # each image's label file; an image without objects needs none


def folder_pair(folder: Path) -> tuple[Path, Path]:
    """The folder of the labels and that of the images, given either one or the folder that holds both."""
    labels = first_holding(subfolders(folder, LABEL_FOLDERS), (".txt",))
    images = first_holding(subfolders(folder, IMAGE_FOLDERS))
    if labels:
        return labels, images or folder
    mirrored_images = first_holding(image_folders_for(folder))
    if mirrored_images:
        return folder, mirrored_images
    mirrored_labels = first_holding(label_folders_for(folder), (".txt",))
    if mirrored_labels:
        return mirrored_labels, folder
    if images and not any(is_image_name(file.name) for file in folder.iterdir()):
        text_folders = {file.parent for file in find_files(folder, (".txt",)) if is_yolo_row(first_line(file))}
        if all(parent.is_relative_to(images) for parent in text_folders):
            return images, images
        if len(text_folders) == 1 and not find_files(min(text_folders)):
            return min(text_folders), images
        if text_folders == {folder}:
            return folder, images
    return folder, folder


def pair_folder(folder: Path, root: Path, request: Request) -> Pairs:
    """Pair each image in a folder of the dataset at `root` with its label file. Boxes need an image."""
    label_folder, own_images = folder_pair(folder)
    image_folder, other_stems = own_images, set()
    if request.images and not own_images.is_relative_to(request.images):
        image_folder = request.images
        other_stems = _stems_of_other_splits(root, label_folder, own_images)
    if request.images:
        image_folder = images_of_split(image_folder, label_folder)
    finder, images = FileFinder(image_folder), find_files(image_folder)
    request.summary.count_unreadable_images([image_folder])

    files = [file for file in find_files(label_folder, (".txt",)) if not is_names_file(file)]
    names = image_names(files, label_folder)
    if not images:
        hint = finder.hint(names[0]) if names else ""
        raise InputError(f"{image_folder} holds no images{hint or '; give the folder of the images'}")
    # The images may be elsewhere than their labels suggest, as with images/train and images/val beside a flat labels/.
    may_search = request.images or has_split_folders(image_folder, images)
    labelled: Pairs = {}
    for file, name in zip(files, names, strict=True):
        found = finder.in_place(name)
        if not found and may_search and is_yolo_row(first_line(file)) and finder.similar(name):
            found = [finder.only_match(name, str(file))]
        if not found:
            _check_unpaired(file, name, finder, request)
        request.summary.count("images share a label file with another of the same name", file, max(len(found) - 1, 0))
        for image in found:
            if labelled.setdefault(image, file) != file:
                raise InputError(f"{file}: {image} is also the image of {labelled[image]}")

    pairs: Pairs = {}
    for image in images:
        if image not in labelled and any(map(is_derived_folder, image.relative_to(image_folder).parts[:-1])):
            request.summary.count("masks or previews are skipped", image)
        elif image not in labelled and image.stem in other_stems:
            request.summary.count("images have their labels in another split and are left out", image)
        else:
            pairs[image] = labelled.get(image)
    return pairs


def pair_listed(image_list: Path, root: Path, request: Request) -> Pairs:
    """Pair each image that a list names with its label file. `root` is the folder of the dataset's config."""
    entries = [ImageLabels(origin, name) for origin, name in listed_names(image_list)]
    if not entries:
        raise InputError(f"{image_list} lists no images")
    own_root = dataset_folder(image_list)
    if request.images:
        finder = FileFinder(request.images)
    elif is_image_name(entries[0].file_name):
        folders = [image_list.parent, own_root, root]
        finder = choose_folder(Labels([], entries, folders, "", folders_are_guessed=True, exact_folders=[root.parent]))
    else:
        finder = FileFinder(own_root, guessed=True)

    label_finders: dict[Path, list[FileFinder]] = {}
    # The given images may lie elsewhere, such as foggy copies, while the labels stay in the dataset.
    own_label_folder = first_holding(subfolders(own_root, LABEL_FOLDERS), (".txt",)) or own_root
    own_labels = FileFinder(own_label_folder, suffixes=(".txt",))
    pairs: Pairs = {}
    for entry in entries:
        with reading(entry.origin):
            # A data.yaml can name any text file as its list, so other lines are not quoted.
            if not is_image_name(entry.file_name) and not finder.matches(entry.file_name):
                raise ValueError("not the name of an image")
            image = finder.only_match(entry.file_name, entry.origin)
        if image.parent not in label_finders:
            folders = [*label_folders_for(image.parent), image.parent]
            label_finders[image.parent] = [FileFinder(folder, suffixes=(".txt",)) for folder in folders]
        files = []
        for label_finder in label_finders[image.parent]:
            files += label_finder.in_place(image.name)
        if request.images and not request.images.is_relative_to(own_root):
            files = own_labels.similar(entry.file_name) or files
        request.summary.count("images are listed more than once and are read once", entry.origin, image in pairs)
        pairs[image] = files[0] if files else None
    return pairs


def _stems_of_other_splits(root: Path, label_folder: Path, own_images: Path) -> set[str]:
    """The stems of other splits' images. A given folder may hold those too, and they are not background."""
    stems = {file.stem for file in find_files(root, (".txt",)) if not file.is_relative_to(label_folder)}
    return stems - {image.stem for image in find_files(own_images)}


def _check_unpaired(file: Path, name: str, finder: FileFinder, request: Request) -> None:
    """Refuse a text file without an image if it holds boxes, and count it unless it is about the whole dataset."""
    line = first_line(file)
    if is_yolo_row(line):
        fix = finder.hint(name) or "; remove the file, or give the folder of the images"
        raise InputError(f"{file}: there is no image of that name in {finder.path}{fix}")
    if not (file.name.upper().startswith(("README", "LICENSE")) or split_named(file.stem) or is_image_name(line)):
        request.summary.count("text files have no image and no boxes, and are skipped", file)
