"""Counting whatever reading a dataset skipped, merged, clipped or left without labels."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aqt.data.images import UNREADABLE_IMAGE_SUFFIXES, find_files


def skipped_image_lines(folders: Iterable[Path]) -> list[str]:
    """One line for each image format that lies in these folders and cannot be read, with its number of files."""
    files = {file for folder in folders for file in find_files(folder, UNREADABLE_IMAGE_SUFFIXES)}
    counts = Counter(file.suffix[1:].upper() for file in files)
    return [f"{count} {kind} files are skipped: convert them to JPEG" for kind, count in sorted(counts.items())]
