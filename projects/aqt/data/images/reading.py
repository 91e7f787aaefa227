"""Finding image files and decoding them to upright 8-bit RGB."""

import os
import struct
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from aqt.data.images.bit_depth import to_8_bits
from aqt.data.images.deep_images import deep_values, is_white_zero
from aqt.data.images.drawn_folders import MARKER, without_drawn_copies
from aqt.runtime import limits
from aqt.runtime.cores import usable_cores
from aqt.runtime.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Pictures that aqt cannot decode. They are skipped and counted, where any other file is just not an image.
UNREADABLE_IMAGE_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".j2k", ".jxr", ".exr", ".hdr", ".pfm", ".psd", ".tga", ".dcm"),
    *(".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"),
)
# Pillow picks a decoder by content, and some of the others start external programs.
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF", "PPM")
# What Pillow raises for a damaged file. Its AVIF decoder raises RuntimeError.
DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, OverflowError),
    *(struct.error, Image.DecompressionBombError),
)
_ROWS_AT_ONCE = 1024
_JUNK_PREFIXES = (".", "__MACOSX", "@eaDir")
_EXIF_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(path: str | Path) -> np.ndarray:
    """Decode a file to uint8 RGB [H, W, 3], turned as its EXIF tag says.

    More than 8 bits are scaled by `to_8_bits`. Transparency is ignored, and so are frames after the first.
    """
    with opened_image(path) as image:
        return upright_rgb(image)


def upright_rgb(image: Image.Image) -> np.ndarray:
    """What `read_image` does, for an image that is open already."""
    turn = _EXIF_TURNS.get(_orientation(image))
    rgb = _to_rgb(image)
    return _to_array(rgb if turn is None else rgb.transpose(turn))


def image_size(path: str | Path) -> tuple[int, int]:
    """The (width, height) that `read_image` gives, from the file's header alone."""
    with opened_image(path) as image:
        return image.size[::-1] if _orientation(image) in (5, 6, 7, 8) else image.size


def check_images(files: Sequence[str]) -> None:
    """Decode every file, and name those that cannot be read."""

    def problem(file: str) -> str:
        try:
            with opened_image(file) as image:
                image.draft(None, (1, 1))  # A JPEG is still read to its end, in a fraction of the time.
                upright_rgb(image)
        except InputError as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(usable_cores()) as pool:
        problems = list(filter(None, pool.map(problem, dict.fromkeys(files))))
    if problems:
        more = [f"and {len(problems) - 10} more"] * (len(problems) > 10)
        raise InputError("\n  ".join(problems[:10] + more))


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files below `folder` with one of these lower-case suffixes, sorted.

    Hidden files are left out, and so are the subfolders that `aqt predict` and `aqt visualize` wrote.
    """
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        real_parent = os.path.realpath(parent)
        is_drawn = MARKER in names and Path(parent) != Path(folder)
        if is_drawn or real_parent in visited:  # Links can form a loop.
            folders.clear()
            continue
        visited.add(real_parent)
        folders[:] = sorted(name for name in folders if not name.startswith(_JUNK_PREFIXES))
        found += [Path(parent, name) for name in names if not name.startswith(_JUNK_PREFIXES)]
    found = without_drawn_copies(found, Path(folder), IMAGE_SUFFIXES)
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise InputError(f"{error.filename}: cannot list the folder: {error.strerror}")


@contextmanager
def opened_image(path: str | Path) -> Iterator[Image.Image]:
    """An image within the limits, not yet decoded. What decoding raises becomes an InputError."""
    try:
        with Image.open(path, formats=_DECODERS) as image:
            _check_size(*image.size)
            yield image
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: not an image of a known format ({', '.join(_DECODERS)})") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to decode the image") from None
    except DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read the image: {reason}") from None


def _check_size(width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise ValueError(f"{width}x{height} exceeds the limit of {limits.IMAGE_PIXELS} pixels")
    if max(width, height) > limits.IMAGE_SIDE_RATIO * min(width, height):
        raise ValueError(f"{width}x{height} is thinner than the limit of 1:{limits.IMAGE_SIDE_RATIO}")


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # The base method reads the header only; PNG's override would decode every pixel.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # Viewers show an image with damaged EXIF data as it is stored.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    values = deep_values(image)
    if values is not None:
        pixels = to_8_bits(values)
        image = Image.fromarray(255 - pixels if is_white_zero(image) else pixels)
    elif image.mode == "P":  # straight to RGB, a palette with transparency draws a warning
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_array(rgb: Image.Image) -> np.ndarray:
    """`np.array`, in strips. On a whole image it would hold two more copies for a moment."""
    pixels = np.empty((rgb.height, rgb.width, 3), np.uint8)
    for top in range(0, rgb.height, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, rgb.height)
        pixels[top:bottom] = np.asarray(rgb.crop((0, top, rgb.width, bottom)))
    return pixels
