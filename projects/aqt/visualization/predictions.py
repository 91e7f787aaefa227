"""Writes a detector's findings in many images: pictures, and predictions.json."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from detectron2.structures import BoxMode
from tqdm import tqdm

from aqt.data.atomic import replacing
from aqt.inference import Predictor
from aqt.inference.sources import Frame, Images, Video
from aqt.visualization.detections import draw_boxes


def write_predictions(predictor: Predictor, source: Images | Video, folder: Path, threshold: float, draw: bool) -> int:
    """Returns the number of boxes that score `threshold` or more. Each is written as it is found."""
    waiting: deque[Frame] = deque()

    def pixels() -> Iterator[np.ndarray]:
        for frame in source.frames():
            waiting.append(frame)
            yield frame.pixels

    written = 0
    with closing(source), replacing(folder / "predictions.json") as file:
        file.write(b"[")
        for found in tqdm(predictor.stream(pixels()), total=source.count, unit=" images"):
            frame, kept = waiting.popleft(), found[found.scores >= threshold]
            boxes = BoxMode.convert(kept.pred_boxes.tensor, BoxMode.XYXY_ABS, BoxMode.XYWH_ABS).tolist()
            for box, score, label in zip(boxes, kept.scores.tolist(), kept.pred_classes.tolist(), strict=True):
                entry = frame.identity | {"category": predictor.class_names[label], "score": round(score, 6)}
                entry["bbox"] = [round(value, 3) for value in box]
                file.write(f"{',' if written else ''}\n{json.dumps(entry)}".encode())
                written += 1
            if draw:
                try:
                    source.save(frame, draw_boxes(frame.pixels, kept, predictor.class_names), folder)
                except OSError as error:
                    source.problems.append(f"{frame.identity['file_name']}: cannot save the drawn copy: {error}")
        file.write(b"\n]\n")
    return written
