"""YOLO: one text file an image, in fractions of its size, and one file that names the classes."""

import logging
from pathlib import Path, PurePosixPath

import yaml

from aqt.data import limits
from aqt.data.documents import YAML_SUFFIXES, read_text, read_yaml, reading, shortened, text_lines
from aqt.data.images import IMAGE_SUFFIXES, find_files
from aqt.data.readers.labels import Box, ImageLabels, Labels, checked_name, numbers
from aqt.data.readers.locate import ImageFolder
from aqt.data.readers.splits import choose_split, split_folder, split_named
from aqt.errors import InputError

logger = logging.getLogger(__name__)

_NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")


def read_yolo(path: Path, images: Path | None = None, split: str = "") -> Labels:
    """`path` is data.yaml, the dataset's folder, or a folder of labels in it."""
    path = path.absolute()
    names_file = path if path.is_file() else find_names_file(path)
    if names_file is None:
        raise InputError(f"{path}: YOLO labels need their class names in a data.yaml or classes.txt nearby")
    with reading(names_file):
        settings = _settings(names_file)
        class_names = _class_names(settings)
        folder = path.parent if path.is_file() else path
        splits = _splits_in(folder, settings, names_file.parent)
        if "kpt_shape" in settings:
            raise ValueError("these are keypoint labels, which would be read as polygons; export boxes")

    if images:
        image_folder = split_folder(images.absolute(), split)
        # The folder may hold the images of several splits.
        within = {name: part for name, part in splits.items() if part.is_file() or image_folder in part.parents}
        source = choose_split(names_file, within, split) if within else image_folder
        image_folder = image_folder if source.is_file() else source
        files = _pair_folders(image_folder, _labels_for(image_folder, folder, split))
        if source.is_file():
            files = {image: files[image] for image in _listed(source, ImageFolder(image_folder))}
    else:
        source = choose_split(names_file, splits, split) if splits else _images_for(folder, split)
        files = _pair_listed(source) if source.is_file() else _pair_folders(source, _usual_labels(source))
    if not any(files.values()):
        raise InputError(f"{path}: none of the images has a label file")
    labelled = [_read_image_labels(image, file, class_names) for image, file in files.items()]
    return Labels(class_names, labelled, [], "YOLO labels", relative=True)


def find_names_file(folder: Path) -> Path | None:
    """The file that names the classes, in the folder or up to two above it."""
    folder = folder.absolute()
    files = (parent / name for parent in (folder, *folder.parents[:2]) for name in _NAMES_FILES)
    return next((file for file in files if file.is_file()), None)


def _settings(names_file: Path) -> dict:
    if names_file.suffix.lower() not in YAML_SUFFIXES:
        return {"names": read_text(names_file, limits.SETTINGS_BYTES).rstrip().splitlines()}
    # BaseLoader builds only strings, lists and maps: no tag runs, and a class called "no" stays "no".
    settings = read_yaml(names_file, yaml.BaseLoader)
    if not isinstance(settings, dict):
        raise KeyError("names")
    return settings


def _class_names(settings: dict) -> list[str]:
    names = settings["names"]
    if not names:
        raise ValueError("no class is named")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise ValueError(f"the keys of 'names' must be the numbers 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list):
        raise ValueError("the class names must be a list, or a map from 0, 1, ...")
    return [checked_name(name) for name in names]


def _splits_in(folder: Path, settings: dict, root: Path) -> dict[str, Path]:
    """How the dataset at `root` divides the labels in `folder`."""
    if folder not in (root, root / "labels"):
        return {}
    splits = _named_splits(settings, root) or _darknet_lists(root)
    if not splits and any(map(split_named, settings)):
        logger.warning("None of the splits that the YAML file names is in %s, so it does not divide the images.", root)
    if folder == root:
        return splits
    own = {name: part for name, part in splits.items() if part.is_file() or folder in _usual_labels(part).parents}
    return own if len(own) > 1 else {}


def _named_splits(settings: dict, root: Path) -> dict[str, Path]:
    """The folders or lists of images that data.yaml names."""
    splits, former_root = {}, None
    for key in sorted(filter(split_named, settings), key=lambda key: split_named(key) != "train"):
        if not (entry := settings[key]):
            continue
        if not isinstance(entry, str):
            raise ValueError(f"'{key}' must be one folder or one .txt list")
        parts = PurePosixPath(entry.replace("\\", "/")).parts or (".",)
        as_written = root.joinpath(settings.get("path", ""), *parts)
        path, dropped = (as_written, ()) if as_written.exists() else _without_leading_folders(parts, root)
        if path is None:
            continue
        if not path.is_dir() and path.suffix.lower() != ".txt":
            raise ValueError(f"'{key}' must be one folder or one .txt list")
        former_root = dropped if former_root is None else former_root
        if dropped and dropped != former_root:  # It is another dataset's, which is missing, and not a moved one's.
            path = as_written
        elif dropped:
            logger.warning("There is no %s, so %s is read in its place.", shortened(as_written), path)
        splits[split_named(key)] = path / "images" if (path / "images").is_dir() else path
    return splits


def _without_leading_folders(parts: tuple[str, ...], root: Path) -> tuple[Path | None, tuple[str, ...]]:
    """They are often another machine's. Returns the path in `root`, and the folders that were dropped."""
    for start in range(len(parts)):
        # "images" alone would fit any split.
        if (not start or parts[start:] != ("images",)) and (path := root.joinpath(*parts[start:])).exists():
            return path, tuple(part for part in parts[:start] if part != "..")
    return None, ()


def _darknet_lists(folder: Path) -> dict[str, Path]:
    """train.txt, valid.txt and the like, if they divide the images."""
    images = {image.stem for image in folder.iterdir() if image.suffix.lower() in IMAGE_SUFFIXES}
    lists = {split_named(file.stem): file for file in sorted(folder.glob("*.txt")) if file.stem not in images}
    lists.pop("", None)
    return lists if len(lists) > 1 else {}


def _images_for(folder: Path, split: str) -> Path:
    folder = split_folder(folder, split)
    if (folder / "images").is_dir():
        return split_folder(folder / "images", split)
    return _counterpart(folder, "labels", "images") or folder


def _labels_for(image_folder: Path, folder: Path, split: str) -> Path:
    """Where in `folder` the labels of images that may lie elsewhere are."""
    usual = _usual_labels(image_folder)
    if usual.is_relative_to(folder) and find_files(usual, (".txt",)):
        return usual
    folder = split_folder(folder, split)
    return split_folder(folder / "labels", split) if (folder / "labels").is_dir() else folder


def _usual_labels(image_folder: Path) -> Path:
    return _counterpart(image_folder, "images", "labels") or image_folder


def _counterpart(folder: Path, name: str, other: str) -> Path | None:
    """The existing folder whose path has `other` in place of the last `name`."""
    for parent in (folder, *folder.parents):
        if parent.name == name:
            counterpart = parent.with_name(other) / folder.relative_to(parent)
            return counterpart if counterpart.is_dir() else None
    return None


def _pair_folders(image_folder: Path, label_folder: Path) -> dict[Path, Path | None]:
    """Each image with its label file. An image without objects needs none."""
    names = {image: image.relative_to(image_folder).with_suffix("") for image in find_files(image_folder)}
    if not names:
        raise InputError(f"{image_folder} holds no images; give the folder of the images")
    files = {file.relative_to(label_folder).with_suffix(""): file for file in find_files(label_folder, (".txt",))}
    if orphans := sorted(name for name in files.keys() - names.values() if not _is_about_dataset(files[name])):
        raise InputError(f"{files[orphans[0]]}: there is no image of that name in {image_folder}")
    return {image: files.get(name) for image, name in names.items()}


def _listed(image_list: Path, folder: ImageFolder) -> list[Path]:
    images = []
    for origin, line in text_lines(image_list, limits.IMAGE_LIST_BYTES):
        # A data.yaml can name any text file as its list, so other lines are not quoted.
        with reading(origin):
            if not line.lower().endswith(IMAGE_SUFFIXES) and not folder.matches(line):
                raise ValueError("not the name of an image")
            images.append(folder.only_match(line, origin))
    return images


def _pair_listed(image_list: Path) -> dict[Path, Path | None]:
    images = _listed(image_list, ImageFolder(image_list.parent, guessed=True))
    files = {image: _usual_labels(image.parent) / f"{image.stem}.txt" for image in images}
    return {image: file if file.is_file() else None for image, file in files.items()}


def _is_about_dataset(file: Path) -> bool:
    return file.name in _NAMES_FILES or file.name.startswith("README") or bool(split_named(file.stem))


def _read_image_labels(image: Path, file: Path | None, class_names: list[str]) -> ImageLabels:
    labels = ImageLabels(str(file or image), str(image))
    for origin, line in text_lines(file, limits.IMAGE_LABELS_BYTES) if file else ():
        with reading(origin):
            labels.boxes.append(_box(numbers(line.split(), "the fields"), class_names))
    return labels


def _box(fields: list[float], class_names: list[str]) -> Box:
    index, *values = fields
    if not (index.is_integer() and 0 <= index < len(class_names)):
        raise ValueError(f"class {index:g} is not one of the {len(class_names)} named, counting from 0")
    if len(values) == 4:
        x, y, width, height = values
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(values) >= 6 and len(values) % 2 == 0:
        xs, ys = values[::2], values[1::2]
        corners = [min(xs), min(ys), max(xs), max(ys)]
    else:
        raise ValueError(f"expected 'class x y width height' or a polygon, not {len(fields)} numbers")
    if max(values) > 2:  # a little over 1 is only a box that sticks out
        raise ValueError(f"{max(values):g} looks like pixels; YOLO needs fractions of the image's size")
    return Box(class_names[int(index)], corners)
