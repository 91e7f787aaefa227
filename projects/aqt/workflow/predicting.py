"""`aqt.predict`: writes a detector's boxes, and drawn copies, for a folder, an image or a video."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from detectron2.structures import Instances
from PIL import Image
from tqdm import tqdm

from aqt.data.images.drawn_folders import PREDICTIONS, drawing_into
from aqt.inference.predictions_file import PredictionsFile
from aqt.inference.predictor import Predictor, Sample
from aqt.inference.sources import Frame, Identity, Images, Video, open_source, skipped_images_note
from aqt.runtime.atomic import open_atomically
from aqt.runtime.destinations import check_empty
from aqt.runtime.errors import InputError
from aqt.runtime.prefetch import map_ahead
from aqt.runtime.signals import Interrupted, noting_stop_signals
from aqt.visualization.detections import draw_boxes
from aqt.workflow.arguments import AnyPath, checked_path, optional_text, path_text, score_threshold
from aqt.workflow.public import public_function
from aqt.workflow.results import PredictResult


@public_function
def predict(
    weights: AnyPath,
    *,
    images: AnyPath,
    output: AnyPath,
    threshold: float | None = None,
    no_draw: bool = False,
    device: str | None = None,
    precision: str = "auto",
) -> PredictResult:
    """Write predictions.json and a drawn copy of each image. To get boxes in memory, use `aqt.Predictor`.

    If some images cannot be read, the rest are written, and then an `InputError` names them. Ctrl-C leaves a valid
    file of the images that are done, and then raises `KeyboardInterrupt`.

    Args:
        weights: a checkpoint that aqt saved, or transformers' DETR or Deformable DETR.
        images: a folder, one image or a video.
        output: a new or empty folder.
        threshold: the lowest score that is kept. By default the checkpoint's own for each class.
        no_draw: write predictions.json alone.
        device: "cpu" or "cuda". By default a GPU if there is one.
        precision: "auto", "float32", "bfloat16" or "float16".
    """
    weights, threshold = path_text(weights, "--weights"), score_threshold(threshold)
    path, folder = checked_path(images, "--images"), checked_path(output, "--output")
    check_empty(folder)
    note = skipped_images_note(path)
    if note:
        print(note)
    with noting_stop_signals() as signals, closing(open_source(path)) as source:
        predictor = Predictor(weights, device=optional_text(device), precision=str(precision))
        with drawing_into(folder):
            written = _write(predictor, source, folder, threshold, not no_draw, should_stop=lambda: bool(signals))

    incomplete = f"Wrote {written.boxes} boxes to {folder / PREDICTIONS}, but the output is incomplete:"
    if written.stopped:
        progress = f"interrupted after {written.images} of {source.count} images"
        raise Interrupted("\n  ".join([incomplete, progress, *source.problems]), signals[0])
    if source.problems:
        raise InputError("\n  ".join([incomplete, *source.problems]))
    return PredictResult(folder / PREDICTIONS, written.images, written.boxes)


class _Written(NamedTuple):
    images: int
    boxes: int
    stopped: bool  # before the source's end


def _write(
    predictor: Predictor,
    source: Images | Video,
    folder: Path,
    threshold: float | None,
    draw: bool,
    should_stop: Callable[[], bool],
) -> _Written:
    """Write each box as it is found. Once `should_stop` says so, finish the images under way and close the files."""
    waiting: deque[Frame] = deque()  # The predictor has taken these, and not yet answered.
    stopped = False

    def samples(frames: Iterable[Frame]) -> Iterator[Sample]:
        nonlocal stopped
        for frame in frames:
            stopped = should_stop()
            if stopped:
                return
            waiting.append(frame)
            yield frame.sample

    with closing(source.frames(predictor)) as frames, open_atomically(folder / PREDICTIONS) as file:
        predictions = PredictionsFile(file, predictor.class_names)

        def record(found: Instances) -> tuple[Frame, Instances]:
            frame, kept = waiting.popleft(), found[predictor.model.is_confident(found, threshold)]
            predictions.add(frame.identity, kept)
            return frame, kept

        def draw_copy(recorded: tuple[Frame, Instances]) -> tuple[Identity, Image.Image]:
            frame, kept = recorded
            return frame.identity, draw_boxes(frame.pixels(), kept, predictor.class_names)

        done: Iterable = map(record, predictor.detect(samples(frames)))
        if draw:  # Matplotlib holds the interpreter, so only saving gains from threads.
            threads = source.saving_threads
            done = map_ahead(lambda copy: source.save(*copy, folder), map(draw_copy, done), threads, ahead=threads)
        images = sum(1 for _ in tqdm(done, total=source.count, unit=" images"))
        predictions.close()
    return _Written(images, predictions.boxes, stopped)
