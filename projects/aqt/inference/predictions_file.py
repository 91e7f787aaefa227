"""Writes predictions.json box by box, so that a long video takes no memory."""

import json
from collections.abc import Mapping, Sequence
from typing import IO, Any

from detectron2.structures import BoxMode, Instances


class PredictionsFile:
    """A JSON list with one box on each line. docs/predicting.md has the format. It is valid once it is closed."""

    def __init__(self, file: IO[bytes], class_names: Sequence[str]) -> None:
        self.file, self.class_names = file, class_names
        self.boxes = 0  # written so far
        file.write(b"[")

    def add(self, identity: Mapping[str, Any], found: Instances) -> None:
        """Write one image's detections. `identity` holds the keys that name the image, such as `file_name`."""
        boxes = BoxMode.convert(found.pred_boxes.tensor, BoxMode.XYXY_ABS, BoxMode.XYWH_ABS).tolist()
        for box, score, label in zip(boxes, found.scores.tolist(), found.pred_classes.tolist(), strict=True):
            rounded_box = [round(value, 3) for value in box]
            entry = {**identity, "category": self.class_names[label], "score": round(score, 6), "bbox": rounded_box}
            if self.boxes:
                self.file.write(b",")
            self.file.write(f"\n{json.dumps(entry)}".encode())
            self.boxes += 1

    def close(self) -> None:
        """End the list. The file itself stays open."""
        self.file.write(b"\n]\n")
