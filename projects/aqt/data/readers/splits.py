"""Choosing one split of an export that holds several. Reading them all would mix training and test data."""

from pathlib import Path

from aqt.errors import InputError

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def split_named(name: str) -> str:
    """The split that a folder of this name holds, or an empty string."""
    return _SPLITS.get(name.lower(), "")


def split_of_images(folder: Path) -> str:
    """The split that a folder such as val/ or val/images/ holds, or an empty string."""
    return split_named((folder.parent if folder.name.lower() in ("images", "jpegimages") else folder).name)


def choose_split(origin: Path, splits: dict[str, Path], split: str) -> Path:
    """The path of `split`, or of the only split if none is asked for."""
    if not split and len(set(splits.values())) == 1:
        return next(iter(splits.values()))
    if split not in splits:
        problem = f"has no {split} split" if split else "holds several splits"
        raise InputError(f"{origin} {problem}; give one of {', '.join(map(str, splits.values()))}")
    return splits[split]


def split_folder(folder: Path, split: str) -> Path:
    """The subfolder of `split` if the folder is divided into splits, else the folder itself."""
    splits = {split_named(p.name): p for p in sorted(folder.iterdir()) if split_named(p.name) and p.is_dir()}
    return choose_split(folder, splits, split) if splits else folder
