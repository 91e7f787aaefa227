"""The files that describe a YOLO dataset: Ultralytics' data.yaml, Darknet's obj.data, and lists of class names."""

import filecmp
import math
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from aqt.data.formats.labels import checked_name
from aqt.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, image_folders_for
from aqt.data.formats.locate import is_image_name, written_path
from aqt.data.formats.splits import SeveralChoices, split_mentioned, split_named
from aqt.data.formats.yolo_rows import is_yolo_row
from aqt.data.images.reading import find_files
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import YAML_SUFFIXES, first_line, read_text, read_yaml, reading, shortened, text_lines

SETTINGS_SUFFIXES = (*YAML_SUFFIXES, ".data")
_USUAL_SETTINGS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAMES_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt", "label_list.txt", "class_names.txt")
_MOST_CLASSES = 100_000


@dataclass
class Settings:
    """What one file says about a YOLO dataset. A list of class names fills only the first two fields."""

    file: Path
    class_names: list[str]
    splits: dict[str, list[Path]] = field(default_factory=dict)  # folders or lists of images, which may be gone
    keypoint_values: int = 0  # how many numbers follow each box
    are_polygons: bool = False
    are_numbered: bool = False  # the file gives only the number of classes
    notes: list[str] = field(default_factory=list)  # for the summary


def find_settings(folder: Path) -> Settings | None:
    """The settings in the folder or up to two above it. Those of another dataset are passed over."""
    foreign = None
    for parent in (folder, *folder.parents[:2]):
        candidates = [read_settings(file) for file in _settings_files(parent)]
        own = [each for each in candidates if parent == folder or _describes(each, folder)]
        if len({tuple(each.class_names) for each in own}) > 1 or (parent == folder and len(own) > 1):
            names = ", ".join(each.file.name for each in own)
            raise SeveralChoices(f"{parent} holds several dataset files: {names}", [each.file for each in own])
        if own:
            return own[0]
        if candidates:  # A list of classes beside them is that dataset's too.
            foreign = foreign or candidates[0].file
            continue
        names_file = find_names_file(parent)
        if names_file:
            return Settings(names_file, read_class_names(names_file))
    if foreign:
        raise InputError(
            f"{folder} is not among the folders that {foreign} describes, so its classes are unknown; "
            f"list them in {folder / 'classes.txt'}, one a line"
        )
    return None


def find_names_file(folder: Path) -> Path | None:
    """The file directly in a folder that lists class names, one a line."""
    try:
        files = [file for file in folder.iterdir() if is_names_file(file)]
    except OSError:  # A folder above the dataset need not be ours to list.
        return None
    ranks = {name: rank for rank, name in enumerate(_NAMES_FILES)}
    return min(files, key=lambda file: (ranks.get(file.name.lower(), len(ranks)), file), default=None)


def is_names_file(file: Path) -> bool:
    """Whether a file is a list of class names, by its name and its first line."""
    name = file.name.lower()
    if name.startswith(".") or not (name in _NAMES_FILES or name.endswith(".names")):
        return False
    line = first_line(file)
    return not is_yolo_row(line) and not is_image_name(line)


def read_class_names(file: Path) -> list[str]:
    """The names in a file that has one a line."""
    with reading(file):
        return _class_names(read_text(file, limits.SETTINGS_BYTES).rstrip().splitlines())


def read_settings(file: Path) -> Settings:
    """Read a data.yaml or an obj.data, and find the splits that it names."""
    with reading(file):
        entries = _entries(file)
        settings = Settings(file, [])
        if "names" in entries and file.suffix.lower() in YAML_SUFFIXES:
            settings.class_names = _class_names(entries["names"])
        else:
            _find_class_names(settings, entries)
        settings.keypoint_values = math.prod(map(int, entries.get("kpt_shape") or [0]))
        settings.are_polygons = entries.get("task") in ("segment", "obb")
        _find_splits(settings, entries)
    return settings


def _entries(file: Path) -> dict:
    if file.suffix.lower() not in YAML_SUFFIXES:
        pairs = [line.partition("=") for _, line in text_lines(file, limits.SETTINGS_BYTES)]
        return {key.strip(): value.strip() for key, _, value in pairs if not key.startswith("#")}
    # BaseLoader builds only strings, lists and maps: no tag runs, and a class called "no" stays "no".
    entries = read_yaml(file, yaml.BaseLoader)
    if not isinstance(entries, dict):
        raise KeyError("names")
    return entries


def _settings_files(folder: Path) -> list[Path]:
    """The folder's data.yaml, or else its other files that describe a dataset."""
    for name in _USUAL_SETTINGS:
        if (folder / name).is_file():
            return [folder / name]
    for suffixes in (YAML_SUFFIXES, (".data",)):
        files = sorted(file for suffix in suffixes for file in folder.glob(f"[!.]*{suffix}"))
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


def _describes(settings: Settings, folder: Path) -> bool:
    """Whether settings that lie above a folder are those of its dataset."""
    top = folder.relative_to(settings.file.parent).parts[0]
    if not settings.splits or top.lower() in (*IMAGE_FOLDERS[:2], *LABEL_FOLDERS) or split_named(top):
        return True
    own_folders = [each.resolve() for each in (folder, *image_folders_for(folder))]
    for paths in settings.splits.values():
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


def _find_class_names(settings: Settings, entries: dict) -> None:
    """Where the file does not spell the names out, they are in a list nearby, or else the classes are numbers."""
    root = settings.file.parent
    stated, _ = _tail_in(root, written_path(entries.get("names", "")).parts)
    names_file = stated if stated and is_names_file(stated) else find_names_file(root)
    count = entries.get("nc") or entries.get("classes")
    if names_file:
        settings.class_names = read_class_names(names_file)
    elif not count:
        raise KeyError("names")
    elif not str(count).isdigit() or not 0 < int(count) <= _MOST_CLASSES:
        raise ValueError(f"the number of classes must be from 1 to {_MOST_CLASSES}")
    else:
        settings.class_names = [str(index) for index in range(int(count))]
        settings.are_numbered = True


def _find_splits(settings: Settings, entries: dict) -> None:
    """Fill in the paths of the splits. They are often those of another machine, or of this dataset's original."""
    root = settings.file.parent
    base = written_path(entries.get("path") or "")
    keys = [key for key in entries if split_mentioned(key) and entries[key] not in ("", "null", "~", [])]
    keys = [key for key in keys if split_named(key) or _holds_paths(entries[key], root / base)]
    former_root = None  # the leading folders that the first split has lost
    for key in sorted(keys, key=lambda key: split_named(key) != "train"):
        texts = entries[key] if isinstance(entries[key], list) else [entries[key]]
        settings.splits[key] = []
        for text in texts:
            if not isinstance(text, str):
                raise ValueError(f"'{key}' must be a folder, a .txt list, or a list of those")
            entry = written_path(text)
            path = root / base / entry
            local, lost = _tail_in(root, (base / entry).parts, may_be_images=entry.parts == ("images",))
            if former_root is None and (local or path.exists()):
                has_moved = (
                    local and lost and (not path.exists() or _is_copy(settings.file, entries, local, path, lost))
                )
                former_root = lost if has_moved else ()
            # A split that has lost other folders is another dataset's, and ours must not stand in for it.
            if local and lost and (lost == former_root or (set(lost) == {".."} and not path.exists())):
                if set(lost) != {".."} and path.resolve() != local.resolve():
                    where = shortened(Path(*lost))
                    settings.notes.append(f"{settings.file.name} points to {where}, but the files in {root} are read")
                path = local
            if path.is_file() and path.suffix.lower() != ".txt":
                raise ValueError(f"'{key}' must be a folder, a .txt list, or a list of those")
            settings.splits[key].append(path)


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
    """Whether `local` is meant although the `stated` path exists too: the dataset was copied with its settings."""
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
