"""The files that describe a YOLO dataset: Ultralytics' data.yaml, Darknet's obj.data, and lists of class names."""

import filecmp
import math
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from aqt.data.formats.labels import checked_name
from aqt.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, file_names, image_folders_for
from aqt.data.formats.locate import is_image_name, written_path
from aqt.data.formats.split_names import split_mentioned, split_named
from aqt.data.formats.splits import AmbiguousDatasetError
from aqt.data.formats.yolo_rows import RowFormat, is_yolo_row
from aqt.data.images.reading import find_files
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import YAML_SUFFIXES, first_line, read_text, read_yaml, reading, shortened, text_lines

CONFIG_SUFFIXES = (*YAML_SUFFIXES, ".data")
_USUAL_CONFIGS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAMES_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt", "label_list.txt", "class_names.txt")
_MOST_CLASSES = 100_000
_DEEPEST_SPLIT = 4  # folders below labels/ or images/


@dataclass
class YoloConfig:
    """The content of a YOLO dataset's data.yaml or obj.data. A list such as classes.txt fills only two fields."""

    file: Path
    class_names: list[str]
    splits: dict[str, list[Path]] = field(default_factory=dict)  # folders or lists of images, which may be gone
    row_format: RowFormat = field(default_factory=RowFormat)
    are_numbered: bool = False  # the file gives only the number of classes
    notes: list[str] = field(default_factory=list)  # for the summary


def find_config(folder: Path) -> YoloConfig | None:
    """Find the file that names the classes of a folder, in it or above it. That of another dataset is passed over."""
    foreign_file = None
    for parent in _folders_to_search(folder):
        candidates = [read_config(file) for file in _config_files(parent)]
        own = [config for config in candidates if parent == folder or _describes(config, folder)]
        class_lists = {tuple(config.class_names) for config in own}
        if len(class_lists) > 1 or (parent == folder and len(own) > 1):
            raise _several_configs(own)
        if own:
            return own[0]
        if candidates:  # A list of classes beside them is that dataset's too.
            foreign_file = foreign_file or candidates[0].file
            continue
        names_file = _find_names_file(parent)
        if names_file:
            return YoloConfig(names_file, read_class_names(names_file))
    if foreign_file:
        raise InputError(
            f"{folder} is not among the folders that {foreign_file} describes, so its classes are unknown; "
            f"list them in {folder / 'classes.txt'}, one a line"
        )
    return None


def config_in(folder: Path) -> YoloConfig | None:
    """Read the data.yaml, obj.data or list of classes that lies directly in a folder, if there is one."""
    configs = [read_config(file) for file in _config_files(folder)]
    if len({tuple(config.class_names) for config in configs}) > 1:
        raise _several_configs(configs)
    if configs:
        return configs[0]
    names_file = _find_names_file(folder)
    if names_file:
        return YoloConfig(names_file, read_class_names(names_file))
    return None


def is_names_file(file: Path) -> bool:
    """Whether a file is a list of class names, by its name and its first line."""
    if not _is_named_like_class_list(file.name):
        return False
    line = first_line(file)
    return not is_yolo_row(line) and not is_image_name(line)


def read_class_names(file: Path) -> list[str]:
    """Read a file such as classes.txt, which has one class name a line."""
    with reading(file):
        return _class_names(read_text(file, limits.SETTINGS_BYTES).rstrip().splitlines())


def read_config(file: Path) -> YoloConfig:
    """Read a data.yaml or an obj.data, and find the splits that it names."""
    with reading(file):
        entries = _entries(file)
        config = YoloConfig(file, [])
        if "names" in entries and file.suffix.lower() in YAML_SUFFIXES:
            config.class_names = _class_names(entries["names"])
        else:
            _find_class_names(config, entries)
        keypoint_values = math.prod(map(int, entries.get("kpt_shape") or [0]))
        config.row_format = RowFormat(keypoint_values, are_polygons=entries.get("task") in ("segment", "obb"))
        _find_splits(config, entries)
    return config


def _folders_to_search(folder: Path) -> list[Path]:
    """The folder and two above it, or more to reach the top of a dataset from labels/day/train."""
    levels = 2
    for level, parent in enumerate(folder.parents[:_DEEPEST_SPLIT], 1):
        if parent.name.lower() in (*IMAGE_FOLDERS[:2], *LABEL_FOLDERS):
            levels = level + 1
            break
    return [folder, *folder.parents[:levels]]


def _several_configs(configs: list[YoloConfig]) -> AmbiguousDatasetError:
    files = [config.file for config in configs]
    names = ", ".join(file.name for file in files)
    return AmbiguousDatasetError(f"{files[0].parent} holds several dataset files: {names}", files)


def _is_named_like_class_list(name: str) -> bool:
    name = name.lower()
    return not name.startswith(".") and (name in _NAMES_FILES or name.endswith(".names"))


def _find_names_file(folder: Path) -> Path | None:
    """The file directly in a folder that lists class names, one a line."""
    candidates = [folder / name for name in file_names(folder) if _is_named_like_class_list(name)]
    ranks = {name: rank for rank, name in enumerate(_NAMES_FILES)}
    files = filter(is_names_file, candidates)
    return min(files, key=lambda file: ranks.get(file.name.lower(), len(ranks)), default=None)


def _entries(file: Path) -> dict:
    if file.suffix.lower() not in YAML_SUFFIXES:
        pairs = [line.partition("=") for _, line in text_lines(file, limits.SETTINGS_BYTES)]
        return {key.strip(): value.strip() for key, _, value in pairs if not key.startswith("#")}
    # BaseLoader builds only strings, lists and maps: no tag runs, and a class called "no" stays "no".
    entries = read_yaml(file, yaml.BaseLoader)
    if not isinstance(entries, dict):
        raise KeyError("names")
    return entries


def _config_files(folder: Path) -> list[Path]:
    """The folder's data.yaml, or else its other files that describe a dataset."""
    for name in _USUAL_CONFIGS:
        if (folder / name).is_file():
            return [folder / name]
    names = file_names(folder)
    for suffixes in (YAML_SUFFIXES, (".data",)):
        files = [folder / name for name in names if name.endswith(suffixes)]
        datasets = [file for file in files if _names_a_dataset(file)]
        if datasets:
            return datasets
    return []


def _names_a_dataset(file: Path) -> bool:
    try:
        with reading(file):
            entries = _entries(file)
    except InputError:
        return False
    return "names" in entries or ("nc" in entries and "train" in entries)


def _describes(config: YoloConfig, folder: Path) -> bool:
    """Whether a config that lies above a folder is that of the folder's dataset."""
    top = folder.relative_to(config.file.parent).parts[0]
    if not config.splits or top.lower() in (*IMAGE_FOLDERS[:2], *LABEL_FOLDERS) or split_named(top):
        return True
    own_folders = [each.resolve() for each in (folder, *image_folders_for(folder))]
    for paths in config.splits.values():
        for path in map(Path.resolve, paths):
            if any(path.is_relative_to(own) or own.is_relative_to(path) for own in own_folders):
                return True
            if path.is_file() and top in written_path(first_line(path)).parts:  # a list of images in this folder
                return True
    return False


def _class_names(names: object) -> list[str]:
    if not names:
        raise ValueError("no class is named")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise ValueError(f"the keys of 'names' must be the numbers 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list):
        raise ValueError("the class names must be a list, or a map from 0, 1, ...")
    return [checked_name(name) for name in names]


def _find_class_names(config: YoloConfig, entries: dict) -> None:
    """Where the file does not spell the names out, they are in a list nearby, or else the classes are numbers."""
    root = config.file.parent
    stated, _ = _tail_in(root, written_path(entries.get("names", "")).parts)
    names_file = stated
    if not (stated and is_names_file(stated)):
        names_file = _find_names_file(root)
    count = entries.get("nc") or entries.get("classes")
    if names_file:
        config.class_names = read_class_names(names_file)
    elif not count:
        raise KeyError("names")
    elif not str(count).isdigit() or not 0 < int(count) <= _MOST_CLASSES:
        raise ValueError(f"the number of classes must be from 1 to {_MOST_CLASSES}")
    else:
        config.class_names = [str(index) for index in range(int(count))]
        config.are_numbered = True


def _find_splits(config: YoloConfig, entries: dict) -> None:
    """Fill in the paths of the splits. They are often those of another machine, or of this dataset's original."""
    root = config.file.parent
    base = written_path(entries.get("path") or "")
    keys = [key for key in entries if split_mentioned(key) and entries[key] not in ("", "null", "~", [])]
    keys = [key for key in keys if split_named(key) or _holds_paths(entries[key], root / base)]
    former_root: tuple[str, ...] | None = None  # the leading folders that the first split has lost
    for key in sorted(keys, key=lambda key: split_named(key) != "train"):
        texts = entries[key] if isinstance(entries[key], list) else [entries[key]]
        config.splits[key] = []
        for text in texts:
            if not isinstance(text, str):
                raise ValueError(f"'{key}' must be a folder, a .txt list, or a list of those")
            entry = written_path(text)
            path = root / base / entry
            local, lost = _tail_in(root, (base / entry).parts, may_be_images=entry.parts == ("images",))
            if former_root is None and (local or path.exists()):
                former_root = ()
                if local and lost and (not path.exists() or _is_copy(config.file, entries, local, path, lost)):
                    former_root = lost
            only_climbs = set(lost) == {".."}  # Roboflow writes ../train/images for train/images.
            # A split that has lost other folders is another dataset's, and ours must not stand in for it.
            if local and lost and (lost == former_root or (only_climbs and not path.exists())):
                if not only_climbs and path.resolve() != local.resolve():
                    where = shortened(Path(*lost))
                    config.notes.append(f"{config.file.name} points to {where}, but the files in {root} are read")
                path = local
            if path.is_file() and path.suffix.lower() != ".txt":
                raise ValueError(f"'{key}' must be a folder, a .txt list, or a list of those")
            config.splits[key].append(path)


def _holds_paths(entry: object, folder: Path) -> bool:
    """Whether a key such as train_night names a split, and is not a setting such as val_period."""
    first = entry[0] if isinstance(entry, list) else entry
    return isinstance(first, str) and (folder / written_path(first)).exists()


def _tail_in(root: Path, parts: tuple[str, ...], may_be_images: bool = False) -> tuple[Path | None, tuple[str, ...]]:
    """The longest end of a path that exists in `root`, and the leading folders that this leaves out."""
    for start in range(len(parts)):
        tail = parts[start:]
        # "images" alone would fit any split.
        if tail[0] == "/" or ".." in tail or (tail == ("images",) and not may_be_images):
            continue
        if root.joinpath(*tail).exists():
            return root.joinpath(*tail), parts[:start]
    return None, ()


def _is_copy(file: Path, entries: dict, local: Path, stated: Path, lost: tuple[str, ...]) -> bool:
    """Whether `local` is meant although the `stated` path exists too: the dataset was copied with its config."""
    if stated.samefile(local) or set(lost) == {".."}:  # Roboflow writes ../train/images for train/images.
        return True
    if lost[0] != "/" and not entries.get("path"):
        return False
    original = file.parent.joinpath(*lost, file.name)
    if original.is_file():
        theirs = _entries(original)
        if all(theirs.get(key) == entries.get(key) for key in ("path", "train")):
            return True
    pairs = [(local, stated)]
    if local.is_dir():
        pairs = [(image, stated / image.relative_to(local)) for image in find_files(local)]
    namesakes = [(ours, theirs) for ours, theirs in pairs if theirs.is_file()]
    if not namesakes:
        return False
    if not filecmp.cmp(*namesakes[0], shallow=False):
        raise InputError(
            f"{file} points to {stated}, but {local} lies beside it, with other files of the same names. "
            "To read those, make its paths relative and remove 'path'; to read the others, move it to their dataset"
        )
    return True
