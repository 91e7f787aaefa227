"""YOLO: one text file an image, in fractions of its size, and a file that names the classes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request
from aqt.data.formats.layout import IMAGE_FOLDERS, first_holding, label_folders_for
from aqt.data.formats.lists import choose_list, dataset_folder
from aqt.data.formats.split_names import names_held_out_data, split_named
from aqt.data.formats.splits import ALL, choose_split, note_joined, split_folders, split_left_to_images
from aqt.data.formats.yolo_config import (
    CONFIG_SUFFIXES,
    YoloConfig,
    config_in,
    find_config,
    read_config,
)
from aqt.data.formats.yolo_pairs import Pairs, folder_pair, pair_folder, pair_listed
from aqt.data.formats.yolo_rows import Row, RowFormat, choose_row_parser, is_yolo_row, read_rows
from aqt.data.images.reading import find_files
from aqt.data.labelled import class_key
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import first_line, reading, shortened


def read_yolo(path: Path, request: Request) -> Labels:
    """Read YOLO labels, given their data.yaml or obj.data, a list of images, or a folder of the dataset."""
    config: YoloConfig | None
    if path.is_file() and path.suffix.lower() in CONFIG_SUFFIXES:
        folder, config = path.parent, read_config(path)
        sources = _sources(folder, config, request)
    elif path.is_file():
        folder = dataset_folder(path)
        config, sources = find_config(folder), [path]
    else:
        folder, config = path, find_config(path)
        sources = _sources(folder, config, request)

    root = config.file.parent if config else folder
    pairs: Pairs = {}
    for source in sources:
        if source.is_file():
            pairs |= pair_listed(source, root, request)
        else:
            pairs |= pair_folder(source, root, request)
    if not any(pairs.values()):
        raise InputError(f"{path}: none of the images has a label file")
    class_names, images = _read_files(pairs, folder, config, request)
    labels = Labels(class_names, images, [], "YOLO labels", relative=True, summary=request.summary)
    labels.merge_duplicates = True
    if len(sources) == 1 and sources[0].is_dir():
        labels.split_by_images = split_left_to_images(sources[0], request)
        label_folders = {file.parent for file in pairs.values() if file}
        labels.joins_image_folders = len(label_folders) > 1 or bool(config and config.splits)
    return labels


def _sources(folder: Path, config: YoloConfig | None, request: Request) -> list[Path]:
    """The folders or lists that make up the requested split."""
    if request.images and not (request.images.name.lower() in IMAGE_FOLDERS and request.images.parent == folder):
        # A folder of images inside the dataset chooses its own labels.
        own_labels = first_holding(label_folders_for(request.images), (".txt",))
        if own_labels and own_labels != folder and own_labels.is_relative_to(folder):
            return [own_labels]

    if config and config.splits:
        stated = _stated_sources(folder, config, request)
        if stated:
            return stated

    label_folder = folder
    if folder.name.lower() in IMAGE_FOLDERS or not first_holding([folder], (".txt",)):
        label_folder = first_holding(label_folders_for(folder), (".txt",)) or folder
    files = _likely_label_files(label_folder)
    image_list = choose_list(label_folder, files, request)
    if image_list:
        return [image_list]
    may_join = not request.split and _were_labelled_separately(label_folder, files)
    return split_folders(label_folder, files, request, may_join)


def _were_labelled_separately(folder: Path, label_files: Sequence[Path]) -> bool:
    """Whether each subfolder has its own class list, and these differ. The splits of a dataset share one list."""
    class_lists = set()
    for parent in {file.parent for file in label_files}:
        if parent.parent != folder or names_held_out_data([parent.name]):
            return False
        config = config_in(parent)
        if config is None:
            return False
        class_lists.add(tuple(config.class_names))
    return len(class_lists) > 1


def _stated_sources(folder: Path, config: YoloConfig, request: Request) -> list[Path]:
    """The folders or lists that the config names for the split, or none if it does not divide this folder."""
    root, splits = config.file.parent, config.splits
    present = {name: paths for name, paths in splits.items() if any(path.exists() for path in paths)}
    if not present:
        gone = shortened(next(iter(splits.values()))[0])
        request.summary.note(f"The splits in {config.file.name}, such as {gone}, are gone, so the folders decide")
        return []
    if folder != root:
        _, own_images = folder_pair(folder)
        stated_folders = [path for paths in present.values() for path in paths if path.is_dir()]
        if any(folder_pair(path)[1] == own_images for path in stated_folders):
            return [folder]
        has_lists = folder.parent == root and not split_named(folder.name)

        def is_inside(path: Path) -> bool:
            return has_lists if path.is_file() else path.is_relative_to(own_images)

        present = {name: paths for name, paths in present.items() if all(map(is_inside, paths))}
        if len(present) < 2:
            return []
    elif config.file.suffix == ".data" and len(present) == 1:  # CVAT lists every export as train.
        return []

    for note in config.notes:
        request.summary.note(note)
    for name in splits.keys() - present.keys():
        if folder == root and request.split and request.split in (name, split_named(name)):
            raise InputError(f"{config.file}: {shortened(splits[name][0])} holds no images; it does not exist")
    if request.split in ("", ALL) and len({tuple(paths) for paths in present.values()}) == 1:
        return next(iter(present.values()))
    if request.split == ALL:
        note_joined(list(present), "splits", request.summary)
        return list(dict.fromkeys(path for paths in present.values() for path in paths))
    return present[choose_split(config.file, present, request.split, "splits")]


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
    pairs: Pairs, folder: Path, config: YoloConfig | None, request: Request
) -> tuple[list[str], list[ImageLabels]]:
    """Read the label files, and return all class names and the boxes of each image."""
    folder_configs: dict[tuple[Path, Path], YoloConfig] = {}
    entries: list[tuple[ImageLabels, YoloConfig, list[Row]]] = []
    images = []
    for image, file in pairs.items():
        labels = ImageLabels(str(file or image), str(image), has_label_file=file is not None)
        images.append(labels)
        if file is not None:
            folders = file.parent, image.parent
            if folders not in folder_configs:
                folder_configs[folders] = _config_for(*folders, folder, config, request)
            entries.append((labels, folder_configs[folders], read_rows(file)))

    rows_by_format: dict[RowFormat, list[Row]] = defaultdict(list)
    for _, own_config, rows in entries:
        rows_by_format[own_config.row_format] += rows
    parsers = {stated: choose_row_parser(rows, stated, request.summary) for stated, rows in rows_by_format.items()}

    for labels, own_config, rows in entries:
        names, parse_row = own_config.class_names, parsers[own_config.row_format]
        for row in rows:
            with reading(row.origin):
                if not (row.class_index.is_integer() and 0 <= row.class_index < len(names)):
                    raise ValueError(f"class {row.class_index:g} is not one of the {len(names)} named, counting from 0")
                labels.boxes.append(Box(names[int(row.class_index)], parse_row(row.values)))

    class_names = []
    if config and not config.are_numbered:
        class_names += config.class_names
    for folders in sorted(folder_configs):
        class_names += folder_configs[folders].class_names
    return class_names, images


def _config_for(
    label_folder: Path, image_folder: Path, folder: Path, config: YoloConfig | None, request: Request
) -> YoloConfig:
    """The classes and the row format of one folder of labels. labelImg gives each folder a class list of its own.

    Args:
        folder: the folder of the dataset, whose own config is `config`.
    """
    top = config.file.parent if config else folder.parent
    own = _own_config(label_folder, image_folder, top)
    if own is None or (own.are_numbered and config):
        config = config or find_config(label_folder)
        if config is None:
            raise InputError(
                f"{label_folder}: YOLO labels need their class names; list them in {folder / 'classes.txt'}, one a line"
            )
        return config
    if config is None:
        return own

    if own.row_format == RowFormat():
        own.row_format = config.row_format
    if config.are_numbered:
        return own
    if _number_alike(own, config):
        own.class_names = max(own.class_names, config.class_names, key=len)
        return own
    # Someone who writes a data.yaml may have renamed or renumbered the classes, and left the old list behind.
    unknown_classes = set(map(class_key, own.class_names)) - set(map(class_key, config.class_names))
    if config.file.suffix.lower() in CONFIG_SUFFIXES and unknown_classes:
        raise _different_classes(own, config)
    request.summary.count(f"folders number their classes by a list of their own, not by {config.file.name}", own.file)
    return own


def _own_config(label_folder: Path, image_folder: Path, top: Path) -> YoloConfig | None:
    """The config below `top` that is nearest to a folder's labels or to its images."""
    label_parents = [each for each in (label_folder, *label_folder.parents) if top in each.parents]
    if not label_parents and label_folder != top:  # The labels lie outside the config's folder.
        label_parents = [label_folder]
    image_parents = [each for each in (image_folder, *image_folder.parents) if top in each.parents]
    by_labels = next(filter(None, map(config_in, label_parents)), None)
    by_images = next(filter(None, map(config_in, image_parents)), None)
    if by_labels is None or by_images is None:
        return by_labels or by_images
    label_depth, image_depth = len(by_labels.file.parts), len(by_images.file.parts)
    if label_depth == image_depth and not _number_alike(by_labels, by_images):
        raise _different_classes(by_labels, by_images)
    return by_images if image_depth > label_depth else by_labels


def _number_alike(first: YoloConfig, second: YoloConfig) -> bool:
    """Whether one list of classes is the start of the other."""
    pairs = zip(first.class_names, second.class_names, strict=False)
    return all(class_key(name) == class_key(other) for name, other in pairs)


def _different_classes(first: YoloConfig, second: YoloConfig) -> InputError:
    return InputError(f"{first.file} and {second.file} name different classes; correct or remove the stale one")
