"""Detecting the format of the labels at a path, and calling its reader."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from aqt.data.formats.coco import is_coco, read_coco
from aqt.data.formats.cvat import read_cvat
from aqt.data.formats.kitti import is_kitti_row, read_kitti
from aqt.data.formats.label_studio import is_label_studio, read_label_studio
from aqt.data.formats.labelme import is_labelme, read_labelme
from aqt.data.formats.labels import Labels, Request
from aqt.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, first_holding, label_folders_for, path_exists
from aqt.data.formats.lists import LIST_SUFFIXES, dataset_folder, is_table_of_names, listed_names
from aqt.data.formats.locate import is_image_name, locate_images
from aqt.data.formats.other_formats import (
    OTHER_SUFFIXES,
    other_json_format,
    other_text_format,
    refuse_other_suffix,
    unread_format,
)
from aqt.data.formats.split_names import split_mentioned, split_named, split_of_folder
from aqt.data.formats.splits import (
    ALL,
    CHOOSE_ADVICE,
    JOIN_ADVICE,
    AmbiguousDatasetError,
    choose_split,
    files_below,
    images_in_split,
    split_folders,
)
from aqt.data.formats.voc import read_voc
from aqt.data.formats.yolo import read_yolo
from aqt.data.formats.yolo_config import CONFIG_SUFFIXES, find_config, is_names_file
from aqt.data.formats.yolo_rows import is_yolo_row
from aqt.data.images.reading import find_files
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import first_line, read_json, reading, text_start, xml_root_tag

_FORMATS = "aqt reads COCO, YOLO, Pascal VOC, KITTI, LabelMe, Label Studio and CVAT labels"
_LABEL_SUFFIXES = (".xml", ".txt", ".json")
_NO_BOXES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")  # COCO's other tasks
_MOST_SUGGESTIONS = 6
_MOST_FILES = 50  # that are opened to tell a format


def read_labels(path: Path, images: Path | None = None, split: str = "") -> Labels:
    """Read labels of any supported format from a file or a folder.

    Args:
        images: the folder of the images, where the layout does not show it.
        split: which to take if the path holds several. A folder of images that is named for a split overrides it.
    """
    if images:
        with reading(images):
            if not path_exists(images) or not images.is_dir():
                raise ValueError("no such folder of images")
        images = _absolute(images)
        split = split_of_folder(images) or split
    path = _absolute(path)
    try:
        return _read(path, Request(images, split))
    except AmbiguousDatasetError as error:
        raise InputError(_with_suggestions(error, path, images, split)) from None


def _absolute(path: Path) -> Path:
    if ".." in path.parts:
        return path.resolve()
    return path.absolute()


def _with_suggestions(error: AmbiguousDatasetError, path: Path, images: Path | None, split: str) -> str:
    """The message for a path that holds several splits. Each fix that it suggests has been tried first."""
    readable, problems = _try_paths(error.paths, images, split)
    fixes = []
    if readable:
        fixes.append(f"give {' or '.join(readable)}")
    names = [name for name in error.split_names if name not in (ALL, split)]
    if names and _can_read(path, Request(images, names[0])):
        fixes.append(CHOOSE_ADVICE)
    if ALL in error.split_names and split != ALL and _can_read(path, Request(images, ALL)):
        fixes.append(JOIN_ADVICE)
    if not fixes and problems:
        return f"{error}. None of them can be read alone. {problems[0]}"
    if error.advice:
        fixes.append(error.advice)
    message = f"{error}; {'; or '.join(fixes) or 'give one'}"
    if len(readable) > 1 and split == "train":
        message += ". To train on several paths, repeat --source"
    return message


def _try_paths(paths: Sequence[Path], images: Path | None, split: str) -> tuple[list[str], list[str]]:
    """The first few paths that can be read, and the errors of the others. An ambiguous one is replaced by its parts."""
    readable: list[str] = []
    problems: list[str] = []
    candidates = list(paths[:_MOST_SUGGESTIONS])
    for _ in range(3 * _MOST_SUGGESTIONS):
        if not candidates or len(readable) == _MOST_SUGGESTIONS:
            break
        path = candidates.pop(0)
        try:
            if _has_labelled_images(_absolute(path), Request(images, split)) and str(path) not in readable:
                readable.append(str(path))
        except AmbiguousDatasetError as error:
            candidates += error.paths[:_MOST_SUGGESTIONS]
        except InputError as error:
            problems.append(str(error))
    return readable, problems


def _can_read(path: Path, request: Request) -> bool:
    try:
        return _has_labelled_images(path, request)
    except InputError:
        return False


def _has_labelled_images(path: Path, request: Request) -> bool:
    labels = _read(path, request)
    return bool(labels.class_names and images_in_split(labels, locate_images(labels)))


def _read(path: Path, request: Request) -> Labels:
    with reading(path):
        if path.is_dir():
            return _read_folder(_unwrapped(path), request)
        return _read_file(path, request)


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often gives a folder with nothing but the dataset's folder in it."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    if len(entries) != 1 or not entries[0].is_dir() or entries[0].is_symlink():
        return folder
    name = entries[0].name
    is_part = name.lower() in LABEL_FOLDERS or split_mentioned(name) or split_of_folder(folder)
    if is_part or folder.name.lower() in (*IMAGE_FOLDERS[:2], *LABEL_FOLDERS):
        return folder
    return _unwrapped(entries[0])


def _read_file(file: Path, request: Request) -> Labels:
    suffix = file.suffix.lower()
    if suffix == ".json":
        return _read_json(file, request)
    if suffix in CONFIG_SUFFIXES:
        return read_yolo(file, request)
    if suffix == ".xml" and xml_root_tag(file) == "annotations":
        return read_cvat(file, request)
    if suffix == ".xml":
        return read_voc(file.parent, [file], request)
    if is_names_file(file):
        return _read_folder(file.parent, request)
    if suffix == ".txt":
        return _read_list(file, request)
    if suffix in LIST_SUFFIXES and is_table_of_names(file):
        found = _files_by_format(dataset_folder(file))
        if any(found[name] for name in ("voc", "yolo", "kitti", "labelme")):
            return _read_list(file, request)
    refuse_other_suffix(file)
    raise InputError(f"{file}: not a known kind of file; {_FORMATS}")


def _read_json(file: Path, request: Request) -> Labels:
    document = read_json(file, limits.COCO_BYTES)
    if is_label_studio(document):
        return read_label_studio(file, document, request)
    if is_labelme(document):
        return read_labelme(file.parent, [file], request)
    other_format = other_json_format(document)
    if other_format:
        raise unread_format(file, other_format)
    return read_coco(file, document, request)


def _read_list(image_list: Path, request: Request) -> Labels:
    line = first_line(image_list)
    other_format = other_text_format(image_list)
    if other_format:
        raise unread_format(image_list, other_format)
    if is_yolo_row(line) or is_kitti_row(line):
        raise InputError(f"{image_list} holds the labels of one image; give the folder of the whole dataset")
    if image_list.suffix.lower() != ".txt":
        _, line = next(listed_names(image_list), ("", ""))
    found = _files_by_format(dataset_folder(image_list))
    is_voc_list = image_list.parent.parent.name.lower() == "imagesets" or line.lower().endswith(".xml")
    if is_voc_list and (found["voc"] or not is_image_name(line)):
        return read_voc(image_list, found["voc"], request)
    is_yolo_list = found["yolo"] and (is_image_name(line) or not found["voc"])
    if not is_yolo_list:
        for name, read in (("voc", read_voc), ("kitti", read_kitti), ("labelme", read_labelme)):
            if found[name]:
                return read(image_list, found[name], request)
    return read_yolo(image_list, request)


def _read_folder(folder: Path, request: Request) -> Labels:
    found = _files_by_format(folder)
    whole_files = found["cvat"] + found["json"]
    if found["voc"]:
        voc_stems = {file.stem for file in found["voc"]}
        if any(file.stem in voc_stems for file in found["yolo"]) and find_config(folder):
            kinds = [*folder.glob("*.yaml"), found["voc"][0].parent, found["yolo"][0].parent]
            raise AmbiguousDatasetError(
                f"{folder} holds both Pascal VOC and YOLO labels",
                [path for path in kinds if path != folder],
                advice="move one kind away",
            )
        return read_voc(folder, found["voc"], request)
    if found["yolo"] and (not (whole_files or found["labelme"]) or _has_class_names(folder, found["yolo"])):
        return read_yolo(folder, request)
    if found["kitti"]:
        return read_kitti(folder, found["kitti"], request)
    if found["labelme"]:
        return read_labelme(folder, found["labelme"], request)
    split_files = [file for file in whole_files[:_MOST_FILES] if _labels_many_images(file)]
    if split_files:
        split_files += [file for file in whole_files[_MOST_FILES:] if _labels_many_images(file)]
        return _read_file(_choose_file(folder, split_files, request), request)
    _refuse_other_formats(found)

    mirror = first_holding(label_folders_for(folder), _LABEL_SUFFIXES)
    if mirror:  # It is a folder of images.
        return _read_folder(mirror, Request(request.images or folder, request.split, request.summary))
    if found["other"]:
        refuse_other_suffix(min(found["other"], key=lambda file: OTHER_SUFFIXES.index(file.suffix.lower())))
    # The labels may be where the config says. If not, the readers say what is wrong with the files.
    has_config = any(file.suffix.lower() in CONFIG_SUFFIXES for file in folder.iterdir())
    if (has_config and find_config(folder)) or (found["text"] and not whole_files):
        return read_yolo(folder, request)
    if whole_files:
        return _read_file(whole_files[0], request)
    raise InputError(f"{folder} holds no labels; {_FORMATS}")


def _refuse_other_formats(found: dict[str, list[Path]]) -> None:
    for file in found["other text"]:
        raise unread_format(file, other_text_format(file))
    for file in found["json"][:_MOST_FILES]:
        other_format = other_json_format(_small_json(file, limits.IMAGE_LABELS_BYTES))
        if other_format:
            raise unread_format(file, other_format)


def _has_class_names(folder: Path, label_files: Sequence[Path]) -> bool:
    try:
        return bool(find_config(folder) or find_config(label_files[0].parent))
    except InputError:
        return True  # The YOLO reader says what is wrong with them.


def _files_by_format(folder: Path) -> defaultdict[str, list[Path]]:
    """The files below a folder by their format. A few are opened, and stand for the others of their folder."""
    groups = defaultdict(list)
    for file in find_files(folder, (*_LABEL_SUFFIXES, *OTHER_SUFFIXES)):
        name = file.name.lower()
        is_note = name.startswith(("readme", "license")) or name.endswith(".aux.xml")
        if not is_note and not is_names_file(file):
            groups[file.parent, file.suffix.lower()].append(file)
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for (_, suffix), files in groups.items():
        if suffix == ".xml":
            is_cvat = len(files) < _MOST_FILES and all(xml_root_tag(file) == "annotations" for file in files)
            found["cvat" if is_cvat else "voc"] += files
        elif suffix == ".json":
            found["labelme" if any(map(_is_labelme_file, files[:_MOST_FILES])) else "json"] += files
        elif suffix == ".txt":
            name, files = _text_format(files)
            found[name] += files
        else:
            found["other"] += files
    for files in found.values():
        files.sort()
    return found


def _is_labelme_file(file: Path) -> bool:
    """The start of the file is looked at first, so that no large COCO file is parsed twice."""
    return '"shapes"' in text_start(file) and is_labelme(_small_json(file, limits.LABELME_BYTES))


def _text_format(files: list[Path]) -> tuple[str, list[Path]]:
    """The format of the text files of one folder, and those of them that are of it."""
    for file in files:
        line = first_line(file)
        if is_kitti_row(line):
            return "kitti", [each for each in files if not split_named(each.stem)]
        if other_text_format(file):
            return "other text", [file]
        if is_yolo_row(line):
            return "yolo", files
    return "text", files


def _small_json(file: Path, limit: int) -> object:
    try:
        return read_json(file, limit)
    except InputError:
        return None


def _labels_many_images(file: Path) -> bool:
    """Whether a JSON or XML file may label a whole split. One that is large or damaged counts as such."""
    if file.suffix.lower() == ".xml":
        return True
    if file.name.startswith(_NO_BOXES):
        return False
    document = _small_json(file, limits.IMAGE_LABELS_BYTES)
    return document is None or is_label_studio(document) or (is_coco(document) and not other_json_format(document))


def _choose_file(folder: Path, files: list[Path], request: Request) -> Path:
    """The one file of the requested split, among files that each label a whole split."""
    # No two files are joined, so a file beside the folders is only one more to choose from.
    has_loose_file = any(file.parent == folder for file in files)
    files = files_below(split_folders(folder, files, request, may_join=has_loose_file), files)
    if len(files) == 1:
        return files[0]
    names = [file.name for file in files]
    if len(set(names)) < len(names):
        names = [file.relative_to(folder).as_posix() for file in files]
    options = {name: [file] for name, file in zip(names, files, strict=True)}
    return options[choose_split(folder, options, request.split, "label files")][0]
