"""YOLO: one text file an image, in fractions of its size, and a file that names the classes."""

from collections.abc import Sequence
from pathlib import Path

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request
from aqt.data.formats.layout import IMAGE_FOLDERS, first_holding, label_folders_for
from aqt.data.formats.lists import choose_list, dataset_folder
from aqt.data.formats.splits import ALL, choose_split, split_folders, split_left_to_images, split_named
from aqt.data.formats.yolo_pairs import Pairs, folder_pair, pair_folder, pair_listed
from aqt.data.formats.yolo_rows import corner_rule, is_yolo_row, read_rows
from aqt.data.formats.yolo_settings import (
    SETTINGS_SUFFIXES,
    Settings,
    find_names_file,
    find_settings,
    read_class_names,
    read_settings,
)
from aqt.data.images.reading import find_files
from aqt.data.labelled import class_key
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import first_line, reading, shortened


def read_yolo(path: Path, request: Request) -> Labels:
    """Read YOLO labels, given their data.yaml or obj.data, a list of images, or a folder of the dataset."""
    if path.is_file() and path.suffix.lower() in SETTINGS_SUFFIXES:
        folder, settings = path.parent, read_settings(path)
        sources = _sources(folder, settings, request)
    elif path.is_file():
        folder, sources = dataset_folder(path), [path]
        settings = find_settings(folder)
    else:
        folder, settings = path, find_settings(path)
        sources = _sources(folder, settings, request)

    root = settings.file.parent if settings else folder
    pairs: Pairs = {}
    for source in sources:
        if source.is_file():
            pairs |= pair_listed(source, root, request)
        else:
            pairs |= pair_folder(source, root, request)
    if not any(pairs.values()):
        raise InputError(f"{path}: none of the images has a label file")
    class_names, images = _read_files(pairs, folder, settings, request)
    labels = Labels(class_names, images, [], "YOLO labels", relative=True, summary=request.summary)
    labels.merge_duplicates = True
    if len(sources) == 1 and sources[0].is_dir():
        labels.split_by_images = split_left_to_images(sources[0], request)
    return labels


def _sources(folder: Path, settings: Settings | None, request: Request) -> list[Path]:
    """The folders or lists that make up the requested split."""
    if request.images and not (request.images.name.lower() in IMAGE_FOLDERS and request.images.parent == folder):
        # A folder of images inside the dataset chooses its own labels.
        own_labels = first_holding(label_folders_for(request.images), (".txt",))
        if own_labels and own_labels != folder and own_labels.is_relative_to(folder):
            return [own_labels]

    if settings and settings.splits:
        stated = _stated_sources(folder, settings, request)
        if stated:
            return stated

    label_folder = folder
    if folder.name.lower() in IMAGE_FOLDERS or not find_files(folder, (".txt",)):
        label_folder = first_holding(label_folders_for(folder), (".txt",)) or folder
    files = _likely_label_files(label_folder)
    image_list = choose_list(label_folder, files, request)
    return [image_list] if image_list else split_folders(label_folder, files, request)


def _stated_sources(folder: Path, settings: Settings, request: Request) -> list[Path]:
    """The same according to the settings. It is empty if they do not divide this folder."""
    root, splits = settings.file.parent, settings.splits
    present = {name: paths for name, paths in splits.items() if any(path.exists() for path in paths)}
    if not present:
        gone = shortened(next(iter(splits.values()))[0])
        request.summary.note(f"The splits in {settings.file.name}, such as {gone}, are gone, so the folders decide")
        return []
    if folder != root:
        _, own_images = folder_pair(folder)
        if any(path.is_dir() and folder_pair(path)[1] == own_images for paths in present.values() for path in paths):
            return [folder]
        has_lists = folder.parent == root and not split_named(folder.name)
        present = {
            name: paths
            for name, paths in present.items()
            if all(has_lists if path.is_file() else path.is_relative_to(own_images) for path in paths)
        }
        if len(present) < 2:
            return []
    elif settings.file.suffix == ".data" and len(present) == 1:  # CVAT lists every export as train.
        return []

    for note in settings.notes:
        request.summary.note(note)
    for name in splits.keys() - present.keys():
        if folder == root and request.split and request.split in (name, split_named(name)):
            raise InputError(f"{settings.file}: {shortened(splits[name][0])} holds no images; it does not exist")
    if request.split in ("", ALL) and len({tuple(paths) for paths in present.values()}) == 1:
        return next(iter(present.values()))
    return present[choose_split(settings.file, present, request.split, "splits")]


def _likely_label_files(folder: Path) -> list[Path]:
    """The text files that show the layout: those of folders that hold labels, without notes and lists."""
    files, holds_labels = [], set()
    for file in find_files(folder, (".txt",)):
        if file.parent != folder and file.parent in holds_labels:
            files.append(file)
        elif is_yolo_row(first_line(file)):
            holds_labels.add(file.parent)
            files.append(file)
        elif file.parent != folder and file.stat().st_size == 0 and not split_named(file.stem):
            files.append(file)
    return files


def _read_files(
    pairs: Pairs, folder: Path, settings: Settings | None, request: Request
) -> tuple[list[str], list[ImageLabels]]:
    """All class names, and the boxes of each image."""
    label_files = [file for file in pairs.values() if file]
    names_of = {
        parent: _class_names_for(parent, folder, settings, request)
        for parent in sorted({file.parent for file in label_files})
    }
    rows_of = {file: read_rows(file) for file in label_files}
    hints = settings or Settings(folder, [])
    all_rows = [row for rows in rows_of.values() for row in rows]
    corners_of = corner_rule(all_rows, hints.keypoint_values, hints.are_polygons, request.summary)

    images = []
    for image, file in pairs.items():
        labels = ImageLabels(str(file or image), str(image), has_label_file=file is not None)
        images.append(labels)
        if file is None:
            continue
        names = names_of[file.parent]
        for row in rows_of[file]:
            with reading(row.origin):
                if not (row.class_index.is_integer() and 0 <= row.class_index < len(names)):
                    raise ValueError(f"class {row.class_index:g} is not one of the {len(names)} named, counting from 0")
                labels.boxes.append(Box(names[int(row.class_index)], corners_of(row.values)))

    name_lists: list[Sequence[str]] = list(names_of.values())
    if not hints.are_numbered:
        name_lists.insert(0, hints.class_names)
    return [name for names in name_lists for name in names], images


def _class_names_for(label_folder: Path, folder: Path, settings: Settings | None, request: Request) -> list[str]:
    """The names that the rows in one folder count in. labelImg gives each folder a list in an order of its own."""
    top = settings.file.parent if settings else folder.parent
    below_top = [each for each in (label_folder, *label_folder.parents) if top in each.parents]
    own_file = next(filter(None, map(find_names_file, below_top or [label_folder])), None)
    if own_file is None or (settings and own_file.parent == top):
        settings = settings or find_settings(label_folder)
        if settings is None:
            raise InputError(
                f"{label_folder}: YOLO labels need their class names; list them in {folder / 'classes.txt'}, one a line"
            )
        return settings.class_names

    names = read_class_names(own_file)
    if settings is None or settings.are_numbered:
        return names
    own_keys, keys = list(map(class_key, names)), list(map(class_key, settings.class_names))
    if all(own == key for own, key in zip(own_keys, keys, strict=False)):
        return max(names, settings.class_names, key=len)
    # Someone who writes a data.yaml may have renamed or renumbered the classes, and left the old list behind.
    if settings.file.suffix.lower() in SETTINGS_SUFFIXES and not set(own_keys) <= set(keys):
        raise InputError(f"{own_file} and {settings.file} name different classes; correct or remove the stale one")
    request.summary.count(f"folders number their classes by a list of their own, not by {settings.file.name}", own_file)
    return names
