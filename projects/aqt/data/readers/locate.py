"""Finding the image file that a label means."""

import filecmp
import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath
from unicodedata import normalize
from urllib.parse import unquote

from aqt.data.documents import shortened
from aqt.data.images import IMAGE_SUFFIXES, find_files
from aqt.data.readers.labels import ImageLabels, Labels
from aqt.errors import InputError

_DEEPEST = 16  # of a name's folders, so many are compared


class ImageFolder:
    """Looks up names that were written on another machine: stale folders, backslashes, other case."""

    def __init__(self, path: Path, guessed: bool = False) -> None:
        """A folder that the user gave wins over a name's whole path. One that is `guessed` does not."""
        self.path, self.guessed = path, guessed

    def matches(self, file_name: str) -> list[Path]:
        """The files that fit the name best. More than one means that it is ambiguous."""
        name = PurePosixPath(file_name.replace("\\", "/"))
        # Path.is_file raises at a name that is too long for the file system.
        if not os.path.isfile(self.path / name):  # noqa: PTH113
            return self._similar(name)
        if not name.is_absolute():
            return [self.path / name]
        files = self._similar(name)
        if not self.guessed:
            return files
        copies = [file for file in files if file.samefile(name) or filecmp.cmp(file, name, shallow=False)]
        return copies[:1] or [Path(name), *files]

    def _similar(self, name: PurePosixPath) -> list[Path]:
        """Where the name's own folder is here, an image of another folder is another image."""
        folders = [part for part in name.parent.parts[-_DEEPEST:] if part not in ("/", "..")]
        tails = (self.path.joinpath(*folders[start:]) for start in range(len(folders)))
        own_folder = next(filter(os.path.isdir, tails), self.path)
        stems = _stem(name), _stem(PurePosixPath(unquote(name.name)))
        keys = ((stem, parent) for stem in stems for parent in (name.parent.name, ""))
        fits = {
            file: (file.parent == self.path / name.parent, _shared_folders(file, name), file.suffix == name.suffix)
            for file in next(filter(None, map(self._index.get, keys)), ())
            if file.is_relative_to(own_folder)
        }
        best = max(fits.values(), default=None)
        return [file for file, fit in fits.items() if fit == best]

    def only_match(self, file_name: str, origin: str) -> Path:
        files = self.matches(file_name)
        if not files:
            raise InputError(f"{origin}: the image {shortened(file_name)} is not in {self.path}")
        if len(files) > 1:
            raise InputError(
                f"{origin}: {shortened(file_name)} could be {files[0]} or {files[1]}; give a narrower folder of images"
            )
        return files[0]

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[Path]]:
        """By stem and folder name, or "" for any. Every video's frames have the same few stems."""
        index = defaultdict(list)
        for file in find_files(self.path):
            for parent in {file.parent.name, ""}:
                index[_stem(file), parent].append(file)
        return index


def locate_images(labels: Labels) -> list[Path]:
    """One file for each of the labelled images, all from the first folder that holds any."""
    if not labels.image_folders:
        return [Path(image.file_name) for image in labels.images]
    guessed = len(labels.image_folders) > 1
    folders = [ImageFolder(path, guessed) for path in labels.image_folders if path.is_dir()]
    first = labels.images[0]
    folder = next((f for f in folders if any(f.matches(image.file_name) for image in labels.images)), None)
    if folder is None:
        searched = " or ".join(str(f.path) for f in folders) or labels.image_folders[0]
        raise InputError(
            f"{first.origin}: neither {shortened(first.file_name)} nor any other image is in {searched}; "
            "give the folder of the images"
        )
    files = [folder.only_match(image.file_name, image.origin) for image in labels.images]
    owners: dict[Path, ImageLabels] = {}
    for file, image in zip(files, labels.images, strict=True):
        owner = owners.setdefault(file, image)
        if owner is not image:
            raise InputError(f"{image.origin}: {file} is also the image of {owner.origin}")
    return files


def _stem(name: Path | PurePosixPath) -> str:
    stem = name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name
    return normalize("NFC", stem).casefold()  # macOS spells accents in two code points


def _shared_folders(file: Path, name: PurePosixPath) -> int:
    pairs = list(zip(reversed(file.parent.parts), reversed(name.parent.parts), strict=False))
    return next((depth for depth, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))
