"""What `aqt predict` reads: a folder of images, one image, or a video."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from aqt.data.catalog import list_images
from aqt.data.images import IMAGE_SUFFIXES, read_image
from aqt.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")


class Frame(NamedTuple):
    identity: dict[str, Any]  # `file_name` and, in a video, `frame`
    pixels: np.ndarray  # RGB uint8 [H, W, 3]


class Images:
    """Drawn copies keep their names and subfolders. An unreadable file is noted in `problems` and left out."""

    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root, self.files, self.count = root, files, len(files)
        self.problems: list[str] = []

    def frames(self) -> Iterator[Frame]:
        for file in self.files:
            try:
                yield Frame({"file_name": file.relative_to(self.root).as_posix()}, read_image(file))
            except InputError as error:
                self.problems.append(str(error))

    def save(self, frame: Frame, drawn: Image.Image, folder: Path) -> None:
        path = folder / frame.identity["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        drawn.save(path, quality=92, compress_level=1)

    def close(self) -> None:
        pass


class Video:
    """The drawn copy is an MP4 file."""

    def __init__(self, path: Path) -> None:
        try:
            import cv2
        except ImportError:
            raise InputError("Reading a video needs OpenCV: pip install opencv-python-headless") from None
        self.cv2: Any = cv2
        self.path, self.capture = path, cv2.VideoCapture(str(path.absolute()))
        if not self.capture.isOpened():
            raise InputError(f"{path}: not a video that OpenCV can read")
        self.count = int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.problems: list[str] = []
        self.writer: Any = None

    def frames(self) -> Iterator[Frame]:
        number = 0
        while (bgr := self.capture.read()[1]) is not None:
            yield Frame({"file_name": self.path.name, "frame": number}, bgr[..., ::-1].copy())
            number += 1
        # Some containers only estimate their length.
        if not number or number < 0.9 * self.count:
            self.problems.append(f"{self.path}: only {number} of about {self.count} frames could be read")

    def save(self, frame: Frame, drawn: Image.Image, folder: Path) -> None:
        if self.writer is None:
            path, rate = folder.absolute() / f"{self.path.stem}.mp4", self.capture.get(self.cv2.CAP_PROP_FPS)
            self.writer = self.cv2.VideoWriter(str(path), self.cv2.VideoWriter.fourcc(*"mp4v"), rate, drawn.size)
            if not self.writer.isOpened():
                raise InputError(f"OpenCV cannot write {path}. Use --no-draw.")
        self.writer.write(np.asarray(drawn)[..., ::-1])

    def close(self) -> None:
        self.capture.release()
        if self.writer is not None:
            self.writer.release()


def open_source(path: Path) -> Images | Video:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return Images(path.absolute(), [Path(file) for file in list_images(str(path.absolute()))])
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Images(path.parent, [path])
    raise InputError(f"{path}: neither an image nor a video ({', '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)})")
