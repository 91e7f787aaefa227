"""Counting whatever reading a dataset skipped, merged, clipped or left without labels."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aqt.data.images.reading import UNREADABLE_IMAGE_SUFFIXES, find_files
from aqt.runtime.text_files import shortened


class Summary:
    """Collects what happened while a dataset was read, and words it as a few short lines.

    Example:
        summary.count("boxes were clipped", "a.txt")
        summary.lines()  # ["1 boxes were clipped (for example a.txt)"]
    """

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._examples: dict[str, object] = {}
        self._notes: list[str] = []

    def count(self, what: str, example: object, number: int = 1) -> None:
        """Add `number` to the count in the line "<count> <what>". The line names the first `example`."""
        if number:
            self._counts[what] += number
            self._examples.setdefault(what, example)

    def count_files(self, what: str, files: Iterable[Path]) -> None:
        """Count each of these files in the line "<count> <what>"."""
        for file in files:
            self.count(what, file)

    def note(self, line: str) -> None:
        """Add a line without a count, unless it is there already."""
        if line not in self._notes:
            self._notes.append(line)

    def count_unreadable_images(self, folders: Iterable[Path]) -> None:
        """Add a line for each image format that lies in these folders and that aqt cannot decode."""
        files = {file for folder in folders for file in find_files(folder, UNREADABLE_IMAGE_SUFFIXES)}
        counts = Counter(file.suffix[1:].upper() for file in files)
        for image_format, count in sorted(counts.items()):
            self.note(f"{count} {image_format} files are skipped: convert them to JPEG")

    def lines(self) -> list[str]:
        """Return the notes and then the counts. The list is empty if everything was read as it stands."""
        lines = [shortened(note, 600) for note in self._notes]
        for what, count in self._counts.items():
            lines.append(f"{count} {what} (for example {shortened(self._examples[what])})")
        return lines
