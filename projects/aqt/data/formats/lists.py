"""Text files such as train.txt and ImageSets/Main/val.txt, which list the images of a split, one a line."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from aqt.data.formats.labels import Request, is_number, row_fields
from aqt.data.formats.layout import LABEL_FOLDERS, subfolders
from aqt.data.formats.locate import is_image_name, stem_key, written_path
from aqt.data.formats.splits import ALL, choose_split, has_split_folders, split_named, splits_among
from aqt.runtime import limits
from aqt.runtime.text_files import first_line, text_lines

_LIST_FOLDERS = ("imagesets", "splits", "lists")
_CLASS_FLAG = re.compile(r"\s+(-1|0|1)$")  # in Pascal VOC's list for one class; the image is in the split anyway
_IMAGE_AND_LABELS = re.compile(r"(?i).+?\.\w{3,4}\s+(.+)\.xml")  # PaddleDetection


def listed_names(image_list: Path, known_stems: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """The origin and the name of each line. A line that is one of `known_stems` is a name as a whole."""
    for origin, line in text_lines(image_list, limits.IMAGE_LIST_BYTES):
        yield origin, _name_in(line, known_stems)


def dataset_folder(image_list: Path) -> Path:
    """The folder of the dataset that a list divides."""
    for parent in image_list.parents[:2]:
        if parent.name.lower() in _LIST_FOLDERS:
            return parent.parent
    return image_list.parent


def choose_list(folder: Path, label_files: Sequence[Path], request: Request) -> Path | None:
    """The list of the requested split, or None if no lists divide the label files below `folder`."""
    if has_split_folders(folder, label_files):
        return None
    stems = {stem_key(file.stem) for file in label_files}
    for root in _possible_roots(folder, label_files):
        lists = _lists_in(root, stems)
        if lists:
            return _choose_among(lists, stems, request)
    return None


def _choose_among(lists: list[Path], stems: set[str], request: Request) -> Path | None:
    by_name = {file.name: file for file in lists}
    splits = splits_among(list(by_name))
    if len(lists) == 1:
        # CVAT and FiftyOne list all images in one file, whatever they are for.
        is_whole = stems <= _listed_stems(lists[0], stems)
        if is_whole or (not splits and not request.split):
            return None
    if request.split == ALL and not splits:
        return None

    split = request.split
    if "val" not in splits and "test" in splits:  # Pascal VOC and Darknet validate on test.txt.
        if split == "val":
            split = "test"
            request.summary.note("There is no list for val, so that for test is read")
        elif split == "train" and "trainval" in splits:
            split = "trainval"
    fitting = [by_name[name] for name in splits.get(split, [])]
    # The lists of single classes all name the same images.
    if len(fitting) > 1 and len({frozenset(_listed_stems(file, stems)) for file in fitting}) == 1:
        return fitting[0]
    options = {name: [file] for name, file in by_name.items()}
    chosen = by_name[choose_split(lists[0].parent, options, split, "lists")]
    if len(lists) == 1:
        left_out = len(stems - _listed_stems(chosen, stems))
        request.summary.note(f"{left_out} labelled images are not in {chosen} and are left out")
    return chosen


def _possible_roots(folder: Path, label_files: Sequence[Path]) -> list[Path]:
    """The folder, those below it that hold all the labels, and the one above if it is a folder of labels."""
    roots = [folder.parent] if folder.name.lower() in LABEL_FOLDERS else []
    if label_files:
        shared = set(label_files[0].parents).intersection(label_files[-1].parents)  # the files are sorted
        roots += sorted(parent for parent in shared if parent.is_relative_to(folder))
    return [root for root in roots if root.name.lower() not in LABEL_FOLDERS]


def _lists_in(root: Path, stems: set[str]) -> list[Path]:
    list_folders = subfolders(root, _LIST_FOLDERS)
    main_folders = [main for folder in list_folders for main in subfolders(folder, ("main",))]
    for folder in (*main_folders, *list_folders, root):
        files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
        image_stems = {file.stem for file in files if is_image_name(file.name)}
        unpaired = [file for file in files if file.suffix.lower() == ".txt" and file.stem not in image_stems]
        lists = [file for file in unpaired if _is_list(file, stems)]
        if lists:
            return lists
    return []


def _is_list(file: Path, stems: set[str]) -> bool:
    line = first_line(file)
    fields = row_fields(line)
    if len(fields) >= 5 and all(map(is_number, fields[-4:])):  # a row of labels
        return False
    if split_named(file.stem):
        return True
    # A list of classes starts with a word too, and an image may be named after its class.
    if any(word in file.stem.lower() for word in ("class", "label")):
        return False
    name = _name_in(line, stems)
    return is_image_name(name) or _stem_of(name) in stems


def _name_in(line: str, known_stems: Collection[str]) -> str:
    if stem_key(line) in known_stems:
        return line
    pair = _IMAGE_AND_LABELS.fullmatch(line[:4096])
    return pair[1] if pair else _CLASS_FLAG.sub("", line).removesuffix(".xml")


def _listed_stems(image_list: Path, known_stems: Collection[str]) -> set[str]:
    return {_stem_of(name) for _, name in listed_names(image_list, known_stems)}


def _stem_of(name: str) -> str:
    path = written_path(name)
    return stem_key(path.stem if is_image_name(name) else path.name)
