"""Finding the image file that a label means."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize
from urllib.parse import unquote

from aqt.data.formats.labels import ImageLabels, Labels
from aqt.data.formats.layout import IMAGE_FOLDERS, is_derived_folder
from aqt.data.formats.split_names import split_named
from aqt.data.images.reading import IMAGE_SUFFIXES, UNREADABLE_IMAGE_SUFFIXES, find_files
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

_DEEPEST = 16  # of a name's folders, so many are compared
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before the name of each upload
_Index = dict[tuple[str, ...], list[Path]]


class FileFinder:
    """Looks up names that were written on another machine: stale folders, backslashes, other letter case.

    Each lookup returns the files that fit a name best, so more than one means that the name is ambiguous.
    A folder is listed once, and after that a lookup takes the same time however many files share a name.

    Args:
        path: the folder to look in.
        guessed: the user did not give the folder. It then does not win over an absolute name that exists, and
            its masks and other splits do not stand in for a missing image.
        suffixes: those of the files to find.
    """

    def __init__(self, path: Path, guessed: bool = False, suffixes: Collection[str] = IMAGE_SUFFIXES) -> None:
        self.path, self.guessed, self.suffixes = path, guessed, suffixes
        self._listings: dict[str, dict[str, list[Path]]] = {}
        self._indices: dict[Path, _Index] = {}

    def matches(self, file_name: str) -> list[Path]:
        """The file at the name's own path, or else those that fit it best anywhere in the folder."""
        name = written_path(file_name)
        files = self.exact(file_name) or self.in_place(file_name) or self.similar(file_name)
        if self.guessed and name.is_absolute() and _is_file(name):
            copies = [file for file in files if _same_content(file, Path(name))]
            return copies[:1] or [Path(name), *files]
        return files

    def only_match(self, file_name: str, origin: str) -> Path:
        """The one file that `matches` finds. Otherwise an error names `origin`, where the name was written."""
        files = self.matches(file_name)
        if not files:
            raise InputError(f"{origin}: the image {shortened(file_name)} is not in {self.path}{self.hint(file_name)}")
        if len(files) > 1:
            fix = "move one of them" if files[0].parent == files[1].parent else "give a narrower folder of images"
            raise InputError(f"{origin}: {shortened(file_name)} could be {files[0]} or {files[1]}; {fix}")
        return files[0]

    def exact(self, file_name: str) -> list[Path]:
        """The file that a relative name spells, if it exists."""
        name = written_path(file_name)
        return [self.path / name] if not name.is_absolute() and _is_file(self.path / name) else []

    def in_place(self, file_name: str) -> list[Path]:
        """The files in a relative name's own folder that differ from it at most in suffix and spelling."""
        name = written_path(file_name)
        if name.is_absolute():
            return []
        listing = self._listing(str(name).rpartition("/")[0])
        for stem in _stems(name):
            if stem in listing:
                return _best_spelt(listing[stem], name)
        return []

    def similar(self, file_name: str) -> list[Path]:
        """The files of that name, at any depth, that share most of its last folders."""
        name = written_path(file_name)
        folders = [part for part in name.parent.parts[-_DEEPEST:] if part not in ("/", "..")]
        # Where the name's own folder is here, an image of another folder is another image.
        tails = (self.path.joinpath(*folders[start:]) for start in range(len(folders)))
        index = self._index(next(filter(os.path.isdir, tails), self.path))
        for stem in _stems(name):
            for start in range(len(folders) + 1):
                files = index.get((*folders[start:], stem), [])
                if self.guessed:
                    files = [file for file in files if self._may_stand_in(file, folders)]
                if files:
                    return _best_spelt(files, name)
        return []

    def hint(self, file_name: str) -> str:
        """What to add to the message about a missing image if it is there in a format that aqt cannot decode."""
        files = FileFinder(self.path, suffixes=UNREADABLE_IMAGE_SUFFIXES).similar(file_name)
        if not files:
            return ""
        return f"; {files[0].name} is a {files[0].suffix[1:].upper()} file, which is not read: convert it to JPEG"

    def _may_stand_in(self, file: Path, named_folders: list[str]) -> bool:
        named_splits = set(map(split_named, named_folders)) - {""}
        for folder in file.parent.relative_to(self.path).parts:
            is_other_split = bool(named_splits) and split_named(folder) not in ("", *named_splits)
            if folder not in named_folders and (is_derived_folder(folder) or is_other_split):
                return False
        return True

    def _listing(self, subfolder: str) -> dict[str, list[Path]]:
        """The files directly in a subfolder, by stem. A string is much faster to look up than a new Path."""
        if subfolder not in self._listings:
            listing = self._listings[subfolder] = {}
            folder = self.path / subfolder
            if os.path.isdir(folder):  # noqa: PTH112
                for file in sorted(folder.iterdir(), key=str):
                    if file.suffix.lower() in self.suffixes:
                        listing.setdefault(stem_key(file.stem), []).append(file)
        return self._listings[subfolder]

    def _index(self, folder: Path) -> _Index:
        """The files below a folder, by their stem with any number of their last folders before it."""
        if folder not in self._indices:
            index = self._indices[folder] = defaultdict(list)
            for file in find_files(folder, self.suffixes):
                folders, stem = file.parts[len(folder.parts) - 1 : -1], stem_key(file.stem)
                for start in range(len(folders) + 1):
                    index[(*folders[start:], stem)].append(file)
        return self._indices[folder]


def locate_images(labels: Labels) -> list[Path]:
    """Find the file of each labelled image, all below one folder. The summary counts that folder's other images."""
    if not labels.image_folders or not labels.images:
        return [Path(image.file_name) for image in labels.images]
    finder = choose_folder(labels)
    owners: dict[Path, ImageLabels] = {}
    for image in labels.images:
        file = finder.only_match(image.file_name, image.origin)
        owner = owners.setdefault(file, image)
        if owner is not image:
            raise InputError(f"{image.origin}: {file} is also the image of {owner.origin}")
    if labels.covers_folder:
        _count_other_images(labels, owners, finder.path)
    return list(owners)


def choose_folder(labels: Labels) -> FileFinder:
    """Choose the folder of the images: the one where their names are exact paths, or else where they fit best."""
    names = [image.file_name for image in labels.images]
    guessed = labels.folders_are_guessed
    finders = [FileFinder(path, guessed) for path in dict.fromkeys(labels.image_folders) if path.is_dir()]
    starts = finders + [FileFinder(path, guessed) for path in labels.exact_folders if guessed]
    for lookup in (FileFinder.exact, FileFinder.in_place):
        for finder in starts:
            for name in names:
                if lookup(finder, name):
                    _refuse_two_exact_matches(finder, name, labels)
                    return finder

    for name in names:
        holders = [finder for finder in finders if finder.similar(name)]
        if holders:
            return max(holders, key=lambda finder: _shared_folders(finder.similar(name)[0], written_path(name)))
    if finders and any(map(finders[0].matches, names)):  # absolute names that exist
        return finders[0]
    searched = " or ".join(str(finder.path) for finder in finders) or labels.image_folders[0]
    hints = (finder.hint(names[0]) for finder in finders)
    hint = next(filter(None, hints), "; give the folder of the images")
    raise InputError(
        f"{labels.images[0].origin}: neither {shortened(names[0])} nor any other image is in {searched}{hint}"
    )


def written_path(file_name: str) -> PurePosixPath:
    """Parse a path from a label file, which may have slashes or backslashes."""
    return PurePosixPath(file_name.replace("\\", "/"))


def stem_key(stem: str) -> str:
    """Normalise a file's stem for comparison, ignoring letter case and how macOS encodes accents."""
    return normalize("NFC", stem).casefold()


def is_image_name(file_name: str) -> bool:
    """Whether a name ends like that of an image, which aqt may or may not decode."""
    return file_name.lower().endswith((*IMAGE_SUFFIXES, *UNREADABLE_IMAGE_SUFFIXES))


def _refuse_two_exact_matches(finder: FileFinder, file_name: str, labels: Labels) -> None:
    """Raise if a name leads to different files from the folder of the labels and from its images/."""
    parent = finder.path.parent
    if finder.path.name.lower() in IMAGE_FOLDERS and parent in labels.image_folders:
        files = finder.exact(file_name) + FileFinder(parent).exact(file_name)
        if len(files) == 2 and not _same_content(*files):
            raise InputError(
                f"{labels.images[0].origin}: {shortened(file_name)} could be {files[1]} or {files[0]}; "
                "give the folder of the images"
            )


def _count_other_images(labels: Labels, labelled: Collection[Path], searched: Path) -> None:
    folder = Path(os.path.commonpath({file.absolute().parent for file in labelled}))
    if not folder.is_relative_to(searched.absolute()):  # Absolute names may be spread over the whole disk.
        return
    known = {file.absolute() for file in labelled}
    others = [file for file in find_files(folder) if file not in known and not is_derived_folder(file.parent.name)]
    labels.summary.count_files("images are not in the labels and are left out", others)
    labels.summary.count_unreadable_images([folder])


def _stems(name: PurePosixPath) -> list[str]:
    """The stems that the file of this name may have, the likeliest first."""
    stem = name.stem if is_image_name(name.name) else name.name
    spellings = [stem, unquote(stem), _UPLOAD_PREFIX.sub("", unquote(stem))]
    return [stem_key(spelling) for spelling in dict.fromkeys(spellings)]


def _best_spelt(files: Sequence[Path], name: PurePosixPath) -> list[Path]:
    """The files whose suffix and stem are spelt most like the name's."""
    if len(files) == 1:
        return list(files)
    fits = {file: (file.suffix == name.suffix, file.stem in (name.stem, name.name)) for file in files}
    best = max(fits.values())
    return [file for file, fit in fits.items() if fit == best]


def _shared_folders(file: Path, name: PurePosixPath) -> int:
    """How many of their last folders a file and a name have in common."""
    count = 0
    for ours, theirs in zip(reversed(file.parent.parts), reversed(name.parent.parts), strict=False):
        if ours != theirs:
            break
        count += 1
    return count


def _same_content(file: Path, other: Path) -> bool:
    return file.samefile(other) or filecmp.cmp(file, other, shallow=False)


def _is_file(path: os.PathLike) -> bool:
    # Path.is_file raises at a name that is too long for the file system.
    return os.path.isfile(path)  # noqa: PTH113
