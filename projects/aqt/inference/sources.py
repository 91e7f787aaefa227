"""What `aqt predict` reads: a folder of images, one image, or a video."""

from collections.abc import Generator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from aqt.data.catalog import list_images
from aqt.data.images import IMAGE_SUFFIXES, read_image
from aqt.errors import InputError
from aqt.inference.overlap import THREADS, map_ahead
from aqt.inference.predictor import Predictor, Sample

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")

Identity = dict[str, Any]  # `file_name` and, in a video, `frame`


class Frame(NamedTuple):
    identity: Identity
    pixels: np.ndarray  # RGB uint8 [H, W, 3]
    sample: Sample


class Images:
    """Drawn copies keep their names and subfolders. An unreadable file is noted in `problems` and left out."""

    saving_threads = THREADS

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root, self.files, self.count = root, files, len(files)
        self.problems: list[str] = []

    def frames(self, predictor: Predictor) -> Generator[Frame, None, None]:
        def read(file: str) -> Frame | str:
            try:
                pixels = read_image(file)
                sample = predictor.prepare(pixels, name=file)
            except InputError as error:
                return str(error)
            return Frame({"file_name": Path(file).relative_to(self.root).as_posix()}, pixels, sample)

        for result in map_ahead(read, self.files, THREADS, predictor.batch_size):
            if isinstance(result, Frame):
                yield result
            else:
                self.problems.append(result)

    def save(self, identity: Identity, drawn: Image.Image, folder: Path) -> None:
        path = folder / identity["file_name"]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            drawn.save(path, quality=92, compress_level=1)
        except OSError as error:
            with suppress(OSError):  # A full disk leaves a part of the file.
                path.unlink()
            self.problems.append(f"{identity['file_name']}: cannot save the drawn copy: {error}")

    def close(self) -> None:
        pass


class Video:
    """The drawn copy is an MP4 file."""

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
        def read(number: int) -> Frame | None:
            if (bgr := self.capture.read()[1]) is None:
                return None
            pixels = self.cv2.cvtColor(bgr, self.cv2.COLOR_BGR2RGB)
            return Frame({"file_name": self.path.name, "frame": number}, pixels, predictor.prepare(pixels))

        number = 0
        with closing(map_ahead(read, count(), 1, predictor.batch_size)) as results:
            while frame := next(results):
                yield frame
                number += 1
        # Some containers only estimate their length.
        if not number or number < 0.9 * self.count:
            self.problems.append(f"{self.path}: only {number} of about {self.count} frames could be read")

    def save(self, identity: Identity, drawn: Image.Image, folder: Path) -> None:
        if self.writer is None:
            path = folder.absolute() / f"{self.path.stem}.mp4"
            self.writer = self.cv2.VideoWriter(str(path), self.cv2.VideoWriter.fourcc(*"mp4v"), self.rate, drawn.size)
            if not self.writer.isOpened():
                raise InputError(f"OpenCV cannot write {path}. Use --no-draw.")
        self.writer.write(self.cv2.cvtColor(np.asarray(drawn), self.cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self.capture.release()
        if self.writer is not None:
            self.writer.release()


def open_source(path: Path) -> Images | Video:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return Images(path.absolute(), list_images(str(path.absolute())))
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Images(path.parent, [str(path)])
    raise InputError(f"{path}: neither an image nor a video ({', '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)})")
