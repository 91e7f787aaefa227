"""Choosing one split of a dataset that holds several. Reading them all would mix training and test data."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from aqt.data.formats.labels import Labels, Request
from aqt.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, subfolders
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

ALL = "all"  # as a split: folders that are not named for a split are read together

_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
_FILLER_WORDS = {
    *("set", "split", "data", "dataset", "list", "images", "image", "imgs", "img", "labels", "label"),
    *("annotations", "instances", "coco", "txt", "json", "xml"),
}
_HELD_OUT_WORDS = {"holdout", "heldout", "hold", "held", "dev", "fold", "split"}
_MOST_SPLITS = 3  # More folders than these are videos, cameras or classes.


class SeveralChoices(InputError):
    """A path holds several splits or datasets. `read_labels` adds to the message those `paths` that it can read."""

    def __init__(self, problem: str, paths: Sequence[Path] = (), other_fix: str = "") -> None:
        super().__init__(problem)
        self.paths, self.other_fix = paths, other_fix


def split_named(name: str) -> str:
    """The split that a name such as Valid, train2017 or test_set.txt stands for, or an empty string."""
    words = [word for word in _words(name) if word not in _FILLER_WORDS]
    return _SPLIT_OF_WORD.get(words[0], "") if len(words) == 1 else ""


def split_mentioned(name: str) -> str:
    """The one split that is a word of a name, as in night_val, or an empty string. train_station mentions one too."""
    splits = {_SPLIT_OF_WORD[word] for word in _words(name) if word in _SPLIT_OF_WORD}
    return splits.pop() if len(splits) == 1 else ""


def split_of_folder(folder: Path) -> str:
    """The split that a folder such as val/, val/images/ or val/labels/ is named for, or an empty string."""
    return split_named(_own_name(folder))


def splits_among(names: Sequence[str]) -> dict[str, list[str]]:
    """Those of some sibling folders, lists or files that are splits, by split.

    A name that only mentions a split counts if a sibling stands for another one, as with day_train and day_val.
    """
    named, mentioned = defaultdict(list), defaultdict(list)
    for name in names:
        named[split_named(name)].append(name)
        mentioned[split_mentioned(name)].append(name)
    named.pop("", None)
    mentioned.pop("", None)
    return {**mentioned, **named} if len(mentioned) > 1 else dict(named)


def choose_split(origin: Path, options: Mapping[str, Sequence[Path]], split: str, kind: str) -> str:
    """The name of the option that is `split`, or of the only option if no split is asked for.

    Args:
        origin: the folder or file that holds the options.
        options: for each name, the paths that a user could give to read it.
        split: "train", "val", "test", or an option's own name.
        kind: what the options are, in the plural, for the message.
    """
    names = list(options)
    if split in ("", ALL) and len(names) == 1:
        return names[0]
    fitting = splits_among(names).get(split) or [name for name in names if split in (name, Path(name).stem)]
    if len(fitting) == 1:
        return fitting[0]
    shown = shortened(", ".join(names))
    if split in ("", ALL):
        problem = f"{origin} holds several splits: {shown}"
    elif len(names) == 1:
        problem = f"{origin} has no {split} split, only {shown}"
    else:
        problem = f"{origin} has no {split} split for certain among several {kind}: {shown}"
    paths = [path for name in fitting or names for path in options[name]]
    raise SeveralChoices(problem, paths, "choose one by its name, with `aqt convert --split NAME`")


def split_folders(folder: Path, label_files: Sequence[Path], request: Request) -> list[Path]:
    """The folders below `folder` that hold the requested split of its label files, or else the folder itself."""
    return _split_folders(folder, label_files, request, _is_one_split(folder) or request.split == ALL)


def split_left_to_images(labels_path: Path, request: Request) -> str | None:
    """The requested split if the folders of the images may still choose it, or None if these labels are one split."""
    is_file = labels_path.is_file()
    if is_file and split_mentioned(labels_path.stem):  # LVIS's val has images of COCO's train2017.
        return None
    return None if _is_one_split(labels_path.parent if is_file else labels_path) else request.split


def images_in_split(labels: Labels, image_files: Sequence[Path]) -> set[Path]:
    """The images to keep where one set of labels covers the images of train/ and val/ alike."""
    if labels.split_by_images in (None, ALL):
        return set(image_files)
    folder = Path(os.path.commonpath({file.parent for file in image_files}))
    if not has_split_folders(folder, image_files):
        return set(image_files)
    try:
        parts = _split_folders(folder, image_files, Request(split=labels.split_by_images or ""), may_merge=True)
    except SeveralChoices as choices:
        raise InputError(f"{choices}; {choices.other_fix}, or read them together with `--split {ALL}`") from None
    kept = set(files_below(parts, image_files))
    others = [file for file in image_files if file not in kept]
    labels.summary.count_files("images lie in the folder of another split and are left out", others)
    return kept


def has_split_folders(folder: Path, files: Sequence[Path]) -> bool:
    """Whether the files lie in subfolders that are named for two splits or more."""
    parents = {file.parent for file in files}
    splits = {split_named(name) for parent in parents for name in parent.relative_to(folder).parts}
    return len(splits - {""}) > 1


def images_of_split(image_folder: Path, label_folder: Path) -> Path:
    """The subfolder of a given folder of images that has the same split as these labels, or else that folder."""
    own_name = _own_name(label_folder)
    if (image_folder / own_name).is_dir() and split_mentioned(own_name):
        return image_folder / own_name
    split = split_named(own_name)
    if split:
        for child in sorted(image_folder.iterdir()):
            if split_named(child.name) == split and child.is_dir():
                return child
    return image_folder


def files_below(folders: Sequence[Path], files: Sequence[Path]) -> list[Path]:
    """Those of the files that lie in one of the folders, at any depth."""
    wanted = set(folders)
    parents = {parent for parent in {file.parent for file in files} if wanted & {parent, *parent.parents}}
    return [file for file in files if file.parent in parents]


def _split_folders(folder: Path, files: Sequence[Path], request: Request, may_merge: bool) -> list[Path]:
    groups, loose_files, depth = defaultdict(list), [], len(folder.parts)
    for file in files:
        if len(file.parts) > depth + 1:
            groups[file.parts[depth]].append(file)
        else:
            loose_files.append(file)
    names = list(groups)
    options = {name: [folder / name] for name in names}

    splits = splits_among(names)
    if splits or request.split in names:
        chosen = choose_split(folder, options, request.split, "folders")
        in_splits = {chosen}.union(*splits.values())
        others = [file for name in names if name not in in_splits for file in groups[name]]
        request.summary.count_files("label files outside the split folders are left out", loose_files + others)
        return [folder / chosen]

    # Beside labels/, other folders hold backups or a detector's results.
    usual = [name for name in names if name.lower() in LABEL_FOLDERS]
    if len(usual) == 1 and len(names) > 1 and not _names_held_out_data(names):
        others = [file for name in names if name not in usual for file in groups[name]]
        request.summary.count_files(f"label files outside {usual[0]} are left out", loose_files + others)
        return _split_folders(folder / usual[0], groups[usual[0]], request, may_merge)

    if len(names) > 1 and not may_merge and _may_be_splits(folder, names, bool(loose_files), request.split):
        raise SeveralChoices(
            f"{folder} holds several folders that may be splits: {shortened(', '.join(names))}",
            [folder / name for name in names],
            f"if they are one split, join them with `aqt convert --split {ALL}`",
        )
    if len(names) > 1:
        request.summary.note(f"{len(names)} folders are read together: {shortened(', '.join(names), 100)}")
    parts = [part for name in names for part in _split_folders(folder / name, groups[name], request, may_merge)]
    if parts == [folder / name for name in names]:
        return [folder]
    request.summary.count_files("label files outside the split folders are left out", loose_files)
    return parts


def _may_be_splits(folder: Path, names: Sequence[str], has_loose_files: bool, split: str) -> bool:
    """Whether sibling folders whose names do not tell could be the splits of a dataset."""
    if _names_held_out_data(names):
        return True
    if has_loose_files:
        return False
    each_is_a_dataset = all(subfolders(folder / name, LABEL_FOLDERS) for name in names)
    return each_is_a_dataset or (bool(split) and len(names) <= _MOST_SPLITS)


def _names_held_out_data(names: Sequence[str]) -> bool:
    return any(_HELD_OUT_WORDS.intersection(_words(name)) for name in names)


def _is_one_split(folder: Path) -> bool:
    # Whoever gives night_val has chosen the split. Many a folder is called my_test, though.
    return bool(split_of_folder(folder)) or split_mentioned(_own_name(folder)) in ("train", "val")


def _own_name(folder: Path) -> str:
    return folder.parent.name if folder.name.lower() in (*IMAGE_FOLDERS, *LABEL_FOLDERS) else folder.name


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b(train|val|test)(set|data)\b", r"\1 \2", spaced)
    return re.findall(r"[^\W\d_]+", spaced)
