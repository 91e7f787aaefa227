"""What the name of a folder, list or file says about the split that it holds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aqt.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS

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
_PARTITION_WORDS = {"set", "subset", "part", "partition", "group"}


def split_named(name: str) -> str:
    """The split that a name such as Valid, train2017 or test_set.txt stands for, or an empty string."""
    words = [word for word in _words(name) if word not in _FILLER_WORDS]
    if len(words) != 1:
        return ""
    return _SPLIT_OF_WORD.get(words[0], "")


def split_mentioned(name: str) -> str:
    """The one split that is a word of a name, as in night_val, or an empty string. train_station mentions one too."""
    splits = {_SPLIT_OF_WORD[word] for word in _words(name) if word in _SPLIT_OF_WORD}
    return splits.pop() if len(splits) == 1 else ""


def split_of_folder(folder: Path) -> str:
    """The split that a folder such as val/, val/images/ or val/labels/ is named for, or an empty string."""
    return split_named(telling_name(folder))


def splits_among(names: Sequence[str]) -> dict[str, list[str]]:
    """Group the names of sibling folders, lists or files by the split that they stand for. Others are left out.

    A name that only mentions a split counts if a sibling stands for another one, as with day_train and day_val.
    """
    named, mentioned = defaultdict(list), defaultdict(list)
    for name in names:
        named[split_named(name)].append(name)
        mentioned[split_mentioned(name)].append(name)
    named.pop("", None)
    mentioned.pop("", None)
    if len(mentioned) > 1:
        return {**mentioned, **named}
    return dict(named)


def names_held_out_data(names: Sequence[str]) -> bool:
    """Whether one of these folder names has a word such as holdout, dev or fold."""
    return any(_HELD_OUT_WORDS.intersection(_words(name)) for name in names)


def names_a_partition(name: str) -> bool:
    """Whether a name has a word such as set, part or group."""
    return bool(_PARTITION_WORDS.intersection(_words(name)))


def without_numbering(name: str) -> str:
    """What the names of a series share: "cam" for cam1 or cam_a, and "--" for 2024-05-01."""
    return re.sub(r"\d+|[-_ ][a-z]$", "", name.lower())


def is_named_for_a_split(folder: Path) -> bool:
    """Whether a folder is named for a split. night_val is only if it lies beside another, such as night_train."""
    if split_of_folder(folder):
        return True
    own_folder = _own_folder(folder)
    if split_mentioned(own_folder.name):
        with suppress(OSError):  # The folder above the dataset need not be ours to list.
            return any(_are_splits_of_one_set(own_folder.name, other.name) for other in own_folder.parent.iterdir())
    return False


def _are_splits_of_one_set(name: str, other_name: str) -> bool:
    differing_words = set(_words(name)) ^ set(_words(other_name))
    return len(differing_words) > 1 and differing_words <= _SPLIT_OF_WORD.keys()


def _own_folder(folder: Path) -> Path:
    """The folder whose name tells what a folder holds: val for val/images."""
    if folder.name.lower() in (*IMAGE_FOLDERS, *LABEL_FOLDERS):
        return folder.parent
    return folder


def telling_name(folder: Path) -> str:
    """The name that tells what a folder holds: "val" for val/ and for val/images."""
    return _own_folder(folder).name


def _words(name: str) -> list[str]:
    """The lower-case words of a name, without its digits: ["train", "set"] for TrainSet2017."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b(train|val|test)(set|data|images|imgs)\b", r"\1 \2", spaced)
    return re.findall(r"[^\W\d_]+", spaced)
