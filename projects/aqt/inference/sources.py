"""What `aqt predict` reads: a folder of images, one image, or a video."""

import math
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext, suppress
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from aqt.data.catalog import list_images
from aqt.data.images.reading import IMAGE_SUFFIXES, UNREADABLE_IMAGE_SUFFIXES, find_files, image_size, read_image
from aqt.inference.predictor import Predictor, Sample
from aqt.runtime.errors import InputError
from aqt.runtime.prefetch import THREADS, map_ahead

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
LARGE_PIXELS = 10**7  # A batch of images with more, and those read ahead of it, would take gigabytes.

Identity = dict[str, Any]  # `file_name` and, in a video, `frame`


class Frame(NamedTuple):
    """One image of a source, ready for the model."""

    identity: Identity
    pixels: Callable[[], np.ndarray]  # gives the whole image to draw on, as RGB uint8 [H, W, 3]
    sample: Sample


class Images:
    """Image files under one folder, as frames. An unreadable file is noted in `problems` and left out."""

    saving_threads = THREADS

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root, self.files, self.count = root, files, len(files)
        self.problems: list[str] = []
        self._reading_large = Lock()

    def frames(self, predictor: Predictor) -> Generator[Frame, None, None]:
        """The readable images in their order. The next ones are read and resized in threads."""
        for result in map_ahead(lambda file: self._read(file, predictor), self.files, THREADS, predictor.batch_size):
            if isinstance(result, Frame):
                yield result
            else:
                self.problems.append(result)

    def _read(self, file: str, predictor: Predictor) -> Frame | str:
        """The file's frame, or what is wrong with it. Large images are read one at a time, and again to be drawn."""
        identity = {"file_name": Path(file).relative_to(self.root).as_posix()}
        try:
            is_large = math.prod(image_size(file)) > LARGE_PIXELS
            with self._reading_large if is_large else nullcontext():
                pixels = read_image(file)
                sample = predictor.prepare(pixels)
        except InputError as error:
            return str(error) if str(error).startswith(file) else f"{file}: {error}"
        if is_large:
            return Frame(identity, lambda: read_image(file), sample)
        return Frame(identity, lambda: pixels, sample)

    def save(self, identity: Identity, drawn: Image.Image, folder: Path) -> None:
        """Write a drawn copy into `folder`, under the image's own name and subfolder."""
        path = folder / identity["file_name"]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            drawn.save(path, quality=92, compress_level=1)
        except (OSError, ValueError, RuntimeError) as error:  # also a size that the format cannot hold
            with suppress(OSError):  # A full disk leaves a part of the file.
                path.unlink()
            self.problems.append(f"{identity['file_name']}: cannot save the drawn copy: {error}")

    def close(self) -> None:
        """Do nothing: no image file stays open."""


class Video:
    """A video file, as frames. If it ends early, that is noted in `problems`."""

    saving_threads = 1  # Frames must stay in order.

    def __init__(self, path: Path) -> None:
        try:
            import cv2
        except ImportError:
            raise InputError("Reading a video needs OpenCV: pip install opencv-python-headless") from None
        self.cv2: Any = cv2
        self.path, self.capture = path, cv2.VideoCapture(str(path.absolute()))
        if not self.capture.isOpened():
            raise InputError(f"{path}: not a video that OpenCV can read")
        self.count, self.rate = int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), self.capture.get(cv2.CAP_PROP_FPS)
        self.problems: list[str] = []
        self.writer: Any = None

    def frames(self, predictor: Predictor) -> Generator[Frame, None, None]:
        """The video's frames in their order. The next ones are decoded and resized in a thread."""

        def read(number: int) -> Frame | None:
            _, bgr = self.capture.read()
            if bgr is None:
                return None
            pixels = self.cv2.cvtColor(bgr, self.cv2.COLOR_BGR2RGB)
            return Frame({"file_name": self.path.name, "frame": number}, lambda: pixels, predictor.prepare(pixels))

        number = 0
        with closing(map_ahead(read, count(), 1, predictor.batch_size)) as results:
            for frame in results:
                if frame is None:
                    break
                yield frame
                number += 1
        # Some containers only estimate their length.
        if not number or number < 0.9 * self.count:
            self.problems.append(f"{self.path}: only {number} of about {self.count} frames could be read")

    def save(self, identity: Identity, drawn: Image.Image, folder: Path) -> None:
        """Append a drawn frame to an MP4 file of the video's name in `folder`."""
        if self.writer is None:
            path = folder.absolute() / f"{self.path.stem}.mp4"
            self.writer = self.cv2.VideoWriter(str(path), self.cv2.VideoWriter.fourcc(*"mp4v"), self.rate, drawn.size)
            if not self.writer.isOpened():
                raise InputError(f"OpenCV cannot write {path}. Use --no-draw.")
        self.writer.write(self.cv2.cvtColor(np.asarray(drawn), self.cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        """Close the video, and finish its drawn copy."""
        self.capture.release()
        if self.writer is not None:
            self.writer.release()


def skipped_images_note(path: Path) -> str:
    """A sentence that counts a folder's images of formats that aqt cannot read, or "" if it has none."""
    counts = Counter(file.suffix.lower() for file in find_files(path, UNREADABLE_IMAGE_SUFFIXES))
    if not counts:
        return ""
    formats = ", ".join(f"{number} {suffix}" for suffix, number in counts.most_common())
    return f"Skipping {counts.total()} image(s) in formats that aqt cannot read ({formats}). Convert them to PNG."


def open_source(path: Path) -> Images | Video:
    """The folder, image or video at `path`, ready to give its frames."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return Images(path.absolute(), list_images(str(path.absolute())))
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Images(path.parent, [str(path)])
    if path.suffix.lower() in UNREADABLE_IMAGE_SUFFIXES:
        raise InputError(f"{path}: aqt cannot read {path.suffix} images. Convert it to PNG.")
    raise InputError(f"{path}: neither an image nor a video ({', '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)})")
