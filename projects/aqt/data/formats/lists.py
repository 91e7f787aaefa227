"""Text files such as train.txt and ImageSets/Main/val.txt, which list the images of a split, one a line."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from aqt.data.formats.labels import Request, is_number, row_fields
from aqt.data.formats.layout import LABEL_FOLDERS, file_names, subfolders
from aqt.data.formats.locate import is_image_name, stem_key, written_path
from aqt.data.formats.split_names import split_mentioned, split_named, splits_among
from aqt.data.formats.splits import ALL, AmbiguousDatasetError, choose_split, has_split_folders
from aqt.runtime import limits
from aqt.runtime.text_files import first_line, text_lines, text_start

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")
_UNREAD_LIST_SUFFIXES = (".json", ".jsonl", ".pkl", ".npy", ".xlsx")
_LIST_FOLDERS = ("imagesets", "splits", "lists")
_CLASS_FLAG = re.compile(r"\s+(-1|0|1)$")  # in Pascal VOC's list for one class; the image is in the split anyway
_IMAGE_AND_LABELS = re.compile(r"(?i).+?\.\w{3,4}\s+(.+)\.xml")  # PaddleDetection
_LONGEST_ROW = 65536  # of a longer row only the start is read, which csv's own limit allows
_COLUMN_TITLE = re.compile(r"(?i)\D*(file|image|img|name|path|id|stem)\D*")


def listed_names(image_list: Path, known_stems: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield the origin of each line of a list, for messages, and the name of the image on it.

    A line that is one of `known_stems` is a name as a whole. Any list but a .txt file may be a table with a header.
    """
    is_table = image_list.suffix.lower() != ".txt"
    for index, (origin, line) in enumerate(text_lines(image_list, limits.IMAGE_LIST_BYTES)):
        if not is_table:
            yield origin, _name_in(line, known_stems)
        elif index > 0 or not _is_header(line, known_stems):
            yield origin, _name_in_row(line, known_stems)


def is_table_of_names(file: Path) -> bool:
    """Whether a table has too few columns to hold boxes, so that it can only list images."""
    return len(_cells(first_line(file))) < 5


def dataset_folder(image_list: Path) -> Path:
    """The folder of the dataset that a list divides."""
    for parent in image_list.parents[:2]:
        if parent.name.lower() in _LIST_FOLDERS:
            return parent.parent
    return image_list.parent


def choose_list(folder: Path, label_files: Sequence[Path], request: Request) -> Path | None:
    """The list of the requested split, or None if no lists divide the label files below `folder`."""
    if request.split == ALL or has_split_folders(folder, label_files):
        return None
    stems = {stem_key(file.stem) for file in label_files}
    for root in _possible_roots(folder, label_files):
        lists = _lists_in(root, stems)
        if lists:
            return _choose_among(lists, stems, request)
        _refuse_unread_lists(root, stems)
    return None


def _choose_among(lists: list[Path], stems: set[str], request: Request) -> Path | None:
    by_name = {file.name: file for file in lists}
    splits = splits_among(list(by_name))
    if len(lists) == 1:
        # CVAT and FiftyOne list all images in one file, whatever they are for.
        is_whole = stems <= _listed_stems(lists[0], stems)
        if is_whole or (not splits and not request.split):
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
    roots = []
    if folder.name.lower() in LABEL_FOLDERS:
        roots.append(folder.parent)
    if label_files:
        shared = set(label_files[0].parents).intersection(label_files[-1].parents)  # the files are sorted
        roots += sorted(parent for parent in shared if parent.is_relative_to(folder))
    return [root for root in roots if root.name.lower() not in LABEL_FOLDERS]


def _lists_in(root: Path, stems: set[str]) -> list[Path]:
    """The lists of the first folder and suffix that has any. The same splits may be listed in several forms."""
    for folder in _list_folders(root):
        names = file_names(folder)
        image_stems = {Path(name).stem for name in names if is_image_name(name)}
        for suffix in LIST_SUFFIXES:
            files = [folder / name for name in names if name.lower().endswith(suffix)]
            unpaired = [file for file in files if file.stem not in image_stems]
            if suffix == ".txt":
                lists = [file for file in unpaired if _is_list(file, stems)]
            else:
                lists = _tables_that_divide(unpaired, stems)
            if lists:
                return lists
    return []


def _list_folders(root: Path) -> list[Path]:
    list_folders = subfolders(root, _LIST_FOLDERS)
    main_folders = [main for folder in list_folders for main in subfolders(folder, ("main",))]
    return [*main_folders, *list_folders, root]


def _tables_that_divide(tables: Sequence[Path], stems: set[str]) -> list[Path]:
    """The tables that list a split. Others hold notes on the images, such as their cameras."""
    listed = {}
    for table in tables:
        first_rows = text_start(table).splitlines()[:2]
        if any(_stem_of(_name_in_row(row, stems)) in stems for row in first_rows if row.strip()):
            listed[table] = _listed_stems(table, stems)
    partial = [table for table in listed if not stems <= listed[table]]
    if len(partial) > 1:
        return partial
    return [table for table in listed if split_mentioned(table.stem)]


def _refuse_unread_lists(root: Path, stems: set[str]) -> None:
    """Files such as train.pkl and val.pkl show that the dataset has splits, although they are not read as lists."""
    for folder in _list_folders(root):
        files = [folder / name for name in file_names(folder) if name.lower().endswith(_UNREAD_LIST_SUFFIXES)]
        files = [file for file in files if split_named(file.stem) and stem_key(file.stem) not in stems]
        if len({split_named(file.stem) for file in files}) > 1:
            problem = f"{folder} holds several splits: {', '.join(file.name for file in files)}"
            advice = "list the images of each split in train.txt and val.txt, one a line"
            raise AmbiguousDatasetError(problem, files, [ALL], advice)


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
    if pair:
        return pair[1]
    return _CLASS_FLAG.sub("", line).removesuffix(".xml")


def _name_in_row(line: str, known_stems: Collection[str]) -> str:
    """The cell of a table's row that names an image. An index column may come before it."""
    cells = [_name_in(cell, known_stems) for cell in _cells(line)]
    image_names = [cell for cell in cells if is_image_name(cell)]
    known_names = [cell for cell in cells if _stem_of(cell) in known_stems]
    return (image_names or known_names or cells)[0]


def _is_header(line: str, known_stems: Collection[str]) -> bool:
    name = _name_in_row(line, known_stems)
    if is_image_name(name) or _stem_of(name) in known_stems:
        return False
    return any(_COLUMN_TITLE.fullmatch(cell[:100]) for cell in _cells(line))


def _cells(line: str) -> list[str]:
    delimiter = max(",;\t", key=line.count)
    cells = next(csv.reader([line[:_LONGEST_ROW]], delimiter=delimiter))
    return [cell.strip() for cell in cells] or [""]


def _listed_stems(image_list: Path, known_stems: Collection[str]) -> set[str]:
    return {_stem_of(name) for _, name in listed_names(image_list, known_stems)}


def _stem_of(name: str) -> str:
    path = written_path(name)
    return stem_key(path.stem if is_image_name(name) else path.name)
