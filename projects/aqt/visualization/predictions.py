"""Writes a detector's findings in many images: pictures, and predictions.json."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any, NamedTuple

from detectron2.structures import BoxMode, Instances
from tqdm import tqdm

from aqt.data.images.drawn_folders import PREDICTIONS
from aqt.inference.predictor import Predictor, Sample
from aqt.inference.sources import Frame, Images, Video
from aqt.runtime.atomic import open_atomically
from aqt.runtime.prefetch import map_ahead
from aqt.visualization.detections import draw_boxes


class Written(NamedTuple):
    images: int
    boxes: int
    stopped: bool  # before the source's end


def write_predictions(
    predictor: Predictor,
    source: Images | Video,
    folder: Path,
    threshold: float,
    draw: bool,
    should_stop: Callable[[], bool],
) -> Written:
    """Write each box that scores `threshold` or more as it is found.

    `should_stop` is asked before each image. Once it says so, the images under way are finished and the files closed.
    """
    waiting: deque[Frame] = deque()
    stopped = False

    def samples(frames: Iterable[Frame]) -> Iterator[Sample]:
        nonlocal stopped
        for frame in frames:
            if stopped := should_stop():
                return
            waiting.append(frame)
            yield frame.sample

    with closing(source), closing(source.frames(predictor)) as frames, open_atomically(folder / PREDICTIONS) as file:
        entries = _JsonList(file)

        def record(found: Instances) -> tuple[Frame, Instances]:
            frame, kept = waiting.popleft(), found[found.scores >= threshold]
            for entry in _entries(kept, predictor.class_names):
                entries.append(frame.identity | entry)
            return frame, kept

        done: Iterable = map(record, predictor.detect(samples(frames)))
        if draw:
            # Matplotlib holds the interpreter, so only saving gains from threads.
            drawn = ((frame.identity, draw_boxes(frame.pixels(), kept, predictor.class_names)) for frame, kept in done)
            threads = source.saving_threads
            done = map_ahead(lambda picture: source.save(*picture, folder), drawn, threads, ahead=threads)
        images = sum(1 for _ in tqdm(done, total=source.count, unit=" images"))
        entries.close()
    return Written(images, entries.length, stopped)


def _entries(found: Instances, class_names: Sequence[str]) -> Iterator[dict[str, Any]]:
    boxes = BoxMode.convert(found.pred_boxes.tensor, BoxMode.XYXY_ABS, BoxMode.XYWH_ABS).tolist()
    for box, score, label in zip(boxes, found.scores.tolist(), found.pred_classes.tolist(), strict=True):
        yield {"category": class_names[label], "score": round(score, 6), "bbox": [round(value, 3) for value in box]}


class _JsonList:
    """A list that goes to a file entry by entry, so that it takes no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.length = file, 0
        file.write(b"[")

    def append(self, entry: dict[str, Any]) -> None:
        self.file.write(f"{',' if self.length else ''}\n{json.dumps(entry)}".encode())
        self.length += 1

    def close(self) -> None:
        self.file.write(b"\n]\n")
