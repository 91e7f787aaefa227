"""Where a benchmark's files lie, and what to tell someone who lacks them."""

import os
from dataclasses import dataclass
from pathlib import Path

from aqt.runtime.errors import InputError

STREET_CLASSES = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")


def datasets_root() -> Path:
    """The folder of the benchmarks: $DETECTRON2_DATASETS, or ./datasets."""
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


@dataclass(frozen=True)
class Download:
    """A benchmark's download: where to get it, and the layout that it must have once it is unpacked."""

    name: str  # of its folder under the root, and of its script
    source: str
    layout: tuple[str, ...]
    other_scripts: str = ""

    @property
    def folder(self) -> Path:
        """The folder that the download is unpacked in."""
        return datasets_root() / self.name

    def prepared(self, file_name: str) -> Path:
        """The path of a file that preparation writes. It lies apart from the downloads, which may be read-only."""
        return datasets_root() / "aqt" / file_name

    def missing(self, problem: str) -> InputError:
        """An error that states `problem`, the expected layout, and how to get and prepare the files."""
        layout = "".join(f"    {line}\n" for line in self.layout)
        return InputError(
            f"{problem}.\n"
            f"Expected in {self.folder} ($DETECTRON2_DATASETS/{self.name}):\n{layout}"
            f"Download: {self.source}\n"
            f"Then run: python datasets_prep/{self.name}.py{self.other_scripts}"
        )

    def require(self, path: Path) -> Path:
        """Return `path` if it exists, and otherwise raise the error of `missing`."""
        if not path.exists():
            raise self.missing(f"{path} is missing")
        return path
