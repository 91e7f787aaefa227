"""Choosing one split of a dataset that holds several. Reading them all would mix training and test data.

Splits can have any names, so sibling folders count as splits unless the layout shows that they are something else.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from aqt.data.formats.labels import Labels, Request
from aqt.data.formats.layout import LABEL_FOLDERS, subfolders
from aqt.data.formats.split_names import (
    is_named_for_a_split,
    names_a_partition,
    names_held_out_data,
    split_mentioned,
    split_named,
    splits_among,
    telling_name,
    without_numbering,
)
from aqt.data.formats.summary import Summary
from aqt.data.labelled import class_key
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

ALL = "all"  # as a split: every folder, list or subset is read
JOIN_ADVICE = f"if they are one split, join them in one file with `aqt convert --split {ALL}`"
CHOOSE_ADVICE = "write one to its own file with `aqt convert --split NAME`"

_USUAL_SPLIT_COUNT = 3  # More numbered folders than these are videos or cameras.
_LARGEST_SPLIT_COUNT = 8  # More folders than these are not splits, whatever their names.


class AmbiguousDatasetError(InputError):
    """A path holds several splits or datasets. `read_labels` tries the alternatives and suggests those that work.

    Args:
        problem: the start of the message.
        paths: what the user could give instead.
        split_names: what the user could pass to `--split` instead. It may include `ALL`.
        advice: a further fix, in words.
    """

    def __init__(
        self, problem: str, paths: Sequence[Path] = (), split_names: Sequence[str] = (), advice: str = ""
    ) -> None:
        super().__init__(problem)
        self.paths = paths
        self.split_names = split_names
        self.advice = advice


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
    fitting = splits_among(names).get(split)
    if not fitting:
        fitting = [name for name in names if split in (name, Path(name).stem)]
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
    split_names = list(fitting or names)
    if len(names) > 1 and len(splits_among(names)) < 2:  # Nobody is advised to join train and val.
        split_names.append(ALL)
    raise AmbiguousDatasetError(problem, paths, split_names)


def note_joined(names: Sequence[str], kind: str, summary: Summary) -> None:
    """Say in the summary that these folders, lists or subsets are read as one split, if there are several."""
    if len(names) > 1:
        summary.note(f"{len(names)} {kind} are read together: {shortened(', '.join(names), 100)}")


def split_folders(folder: Path, label_files: Sequence[Path], request: Request, may_join: bool = False) -> list[Path]:
    """The folders below `folder` that hold the requested split of its label files, or else the folder itself.

    Args:
        may_join: the caller knows that subfolders are one split, unless they are named for splits.

    Raises:
        AmbiguousDatasetError: the subfolders may be splits, and the request does not choose one.
    """
    search = _SplitSearch(
        request.split,
        request.summary,
        may_join=may_join or is_named_for_a_split(folder),
        is_likely_one_split=split_mentioned(telling_name(folder)) in ("train", "val"),
    )
    return search.folders_of_split(folder, label_files)


def split_left_to_images(labels_path: Path, request: Request) -> str | None:
    """The requested split if the folders of the images may still choose it, or None if these labels are one split."""
    folder = labels_path
    if labels_path.is_file():
        if split_mentioned(labels_path.stem):  # LVIS's val has images of COCO's train2017.
            return None
        folder = labels_path.parent
    if is_named_for_a_split(folder):
        return None
    return request.split


def images_in_split(labels: Labels, image_files: Sequence[Path]) -> set[Path]:
    """The images to keep where one set of labels covers several folders of images, such as train/ and val/.

    Args:
        image_files: the file of each of `labels.images`.

    Raises:
        InputError: the folders may be splits, and the request does not choose one.
    """
    parents = {file.parent for file in image_files}
    if labels.split_by_images is None or len(parents) < 2:
        return set(image_files)
    folder = Path(os.path.commonpath(parents))
    deciding_files = image_files
    if not has_split_folders(folder, image_files):
        if labels.joins_image_folders:
            return set(image_files)
        # A folder of background images is no split.
        deciding_files = [file for file, image in zip(image_files, labels.images, strict=True) if image.has_label_file]
    search = _SplitSearch(
        labels.split_by_images,
        labels.summary,
        may_join=labels.joins_image_folders,
        is_likely_one_split=True,
        class_keys=set(map(class_key, labels.class_names)),
        counts_left_out=False,
    )
    try:
        parts = search.folders_of_split(folder, deciding_files)
    except AmbiguousDatasetError as error:
        # The folders hold no labels, so their paths are not suggested.
        fixes = [CHOOSE_ADVICE]
        if not error.split_names:  # The splits lie deeper, and no name chooses one.
            fixes = [f"give each split its own labels, or read them together with `aqt convert --split {ALL}`"]
        elif ALL in error.split_names:
            fixes.append(JOIN_ADVICE)
        raise InputError(f"{error}; {'; or '.join(fixes)}") from None
    kept = set(files_below(parts, image_files))
    others = [file for file in image_files if file not in kept]
    labels.summary.count_files("images lie in the folder of another split and are left out", others)
    return kept


def has_split_folders(folder: Path, files: Sequence[Path]) -> bool:
    """Whether the files lie in subfolders of `folder` that are named for two splits or more."""
    names: set[str] = set()
    for parent in {file.parent for file in files}:
        names.update(parent.relative_to(folder).parts)
    return len(splits_among(list(names))) > 1


def images_of_split(image_folder: Path, label_folder: Path) -> Path:
    """The subfolder of a given folder of images that has the same split as these labels, or else that folder."""
    own_name = telling_name(label_folder)
    if (image_folder / own_name).is_dir() and split_mentioned(own_name):
        return image_folder / own_name
    split = split_named(own_name)
    if split:
        for child in sorted(image_folder.iterdir()):
            if split_named(child.name) == split and child.is_dir():
                return child
    return image_folder


def files_below(folders: Sequence[Path], files: Sequence[Path]) -> list[Path]:
    """The files that lie in one of the folders, at any depth."""
    wanted = set(folders)
    parents = {file.parent for file in files}
    wanted_parents = {parent for parent in parents if wanted & {parent, *parent.parents}}
    return [file for file in files if file.parent in wanted_parents]


@dataclass
class _SplitSearch:
    """Walks down a tree of files, and at each level chooses one subfolder, joins them all, or refuses."""

    split: str
    summary: Summary
    may_join: bool  # subfolders are one split unless they are named for splits
    is_likely_one_split: bool  # the files share one label file, or a folder such as night_val
    class_keys: Collection[str] = ()
    counts_left_out: bool = True

    def folders_of_split(self, folder: Path, files: Sequence[Path]) -> list[Path]:
        """The folders below `folder` that hold the split's share of the files, or else the folder itself."""
        groups, loose_files = _group_by_subfolder(folder, files)
        names = list(groups)
        are_classes = len(names) > 1 and all(class_key(name) in self.class_keys for name in names)
        splits = splits_among(names)

        if self.split != ALL and not are_classes and (splits or self.split in names):
            chosen = self._choose(folder, names, splits)
            in_splits = {chosen}.union(*splits.values())
            others = [file for name in names if name not in in_splits for file in groups[name]]
            self._count_left_out("the split folders", loose_files + others)
            return [folder / chosen]

        # Beside labels/, other folders hold backups or a detector's results.
        usual = [name for name in names if name.lower() in LABEL_FOLDERS]
        if len(usual) == 1 and len(names) > 1 and not splits and not names_held_out_data(names):
            others = [file for name in names if name not in usual for file in groups[name]]
            self._count_left_out(usual[0], loose_files + others)
            return self.folders_of_split(folder / usual[0], groups[usual[0]])

        is_divided = len(names) > 1 or bool(names and loose_files and not usual)
        if is_divided and not are_classes and not self._are_one_split(folder, names):
            shown = shortened(", ".join(names))
            problem = f"{folder} holds several folders that may be splits: {shown}"
            if len(names) == 1:
                problem = f"the files directly in {folder} and those in its folder {shown} may be splits"
            split_names = [] if has_split_folders(folder, files) else [*names, ALL]  # as day/train and night/val
            raise AmbiguousDatasetError(problem, [folder / name for name in names], split_names)

        note_joined(names, "folders", self.summary)
        parts = []
        for name in names:
            parts += self.folders_of_split(folder / name, groups[name])
        if parts == [folder / name for name in names]:
            return [folder]
        self._count_left_out("the split folders", loose_files)
        return parts

    def _choose(self, folder: Path, names: Sequence[str], splits: Mapping[str, Sequence[str]]) -> str:
        options = {name: [folder / name] for name in names}
        if self.split == "train" and list(splits) == ["train"]:
            # Beside car/ and bus/, train/ is a class.
            others = [name for name in names if name not in splits["train"]]
            if not all(names_held_out_data([name]) for name in others):
                problem = f"{folder} holds several folders that may be splits or classes: {shortened(', '.join(names))}"
                paths = [folder / name for name in (*splits["train"], *others)]
                raise AmbiguousDatasetError(problem, paths, [*others, ALL])
        return choose_split(folder, options, self.split, "folders")

    def _are_one_split(self, folder: Path, names: Sequence[str]) -> bool:
        """Whether sibling folders that are not named for splits are certain enough to be videos, cameras or such."""
        if self.may_join or self.split == ALL:
            return True
        if len(names) == 1 or names_held_out_data(names):
            return False
        if all(subfolders(folder / name, LABEL_FOLDERS) for name in names):  # Each is a dataset of its own.
            return False
        if len(names) > _LARGEST_SPLIT_COUNT:
            return True
        stems = {without_numbering(name) for name in names}
        if len(stems) > 1:
            return False
        if len(names) > _USUAL_SPLIT_COUNT:
            return True
        stem = stems.pop()
        return self.is_likely_one_split and bool(stem) and not names_a_partition(stem)

    def _count_left_out(self, place: str, files: Sequence[Path]) -> None:
        if self.counts_left_out:
            self.summary.count_files(f"label files outside {place} are left out", files)


def _group_by_subfolder(folder: Path, files: Sequence[Path]) -> tuple[dict[str, list[Path]], list[Path]]:
    """The files below each subfolder of `folder`, by its name, and the files directly in `folder`."""
    groups = defaultdict(list)
    loose_files = []
    depth = len(folder.parts)
    for file in files:
        parts = file.parts
        if len(parts) > depth + 1:
            groups[parts[depth]].append(file)
        else:
            loose_files.append(file)
    return groups, loose_files
