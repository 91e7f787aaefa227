"""Shows several models' detections side by side, with the ground truth."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from detectron2.structures import Instances

from aqt.data.images.reading import read_image
from aqt.data.labelled import class_key
from aqt.data.loaders import Record
from aqt.evaluation.average_precision import match_image
from aqt.inspection.models import NamedModel
from aqt.visualization.colours import class_colours
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Figure, Panel, columns_for, panel_scale

_CROWD, _DIFFICULT = "crowd", "difficult"


class NamedBoxes(NamedTuple):
    """The N detections or labels of one image. Classes go by name, since each model numbers its own."""

    boxes: np.ndarray  # [N, 4], XYXY in pixels
    names: list[str]
    scores: np.ndarray | None = None  # [N]; labels have none
    ignored: dict[int, str] | None = None  # by index, why evaluation ignores a label: "crowd" or "difficult"

    @classmethod
    def from_instances(cls, kept: Instances, class_names: Sequence[str]) -> "NamedBoxes":
        """All these detections."""
        names = [class_names[index] for index in kept.pred_classes.tolist()]
        return cls(kept.pred_boxes.tensor.numpy(), names, kept.scores.numpy())

    @classmethod
    def from_annotations(cls, annotations: Sequence[dict[str, Any]], class_names: Sequence[str]) -> "NamedBoxes":
        """The labels in a record's `annotations`."""
        boxes, names, ignored = [], [], {}
        for index, annotation in enumerate(annotations):
            boxes.append(annotation["bbox"])
            names.append(class_names[annotation["category_id"]])
            if annotation["iscrowd"]:
                ignored[index] = _DIFFICULT if annotation.get("difficult") else _CROWD
        return cls(np.array(boxes, dtype=float).reshape(-1, 4), names, ignored=ignored)

    def match(self, reference: "NamedBoxes") -> tuple[int, int]:
        """How many of these detections find a box of `reference`, and how many are false, by evaluation's rules."""
        assert self.scores is not None
        class_ids = {class_key(name): index for index, name in enumerate([*self.names, *reference.names])}
        labels, ignored = [], reference.ignored or {}
        for index, (box, name) in enumerate(zip(reference.boxes, reference.names, strict=True)):
            flags = {"iscrowd": index in ignored, "difficult": ignored.get(index) == _DIFFICULT}
            labels.append({"bbox": box, "category_id": class_ids[class_key(name)], **flags})
        classes = np.array([class_ids[class_key(name)] for name in self.names], dtype=int)
        matches = match_image(self.boxes, self.scores, classes, labels)
        return int(matches.hits[:, 0].sum()), int(matches.misses[:, 0].sum())

    def captions(self) -> list[str]:
        """The text to draw on each box: its class, and its score or why it is ignored."""
        if self.scores is not None:
            return [f"{name} {score:.0%}" for name, score in zip(self.names, self.scores, strict=True)]
        captions = list(self.names)
        for index, reason in (self.ignored or {}).items():
            captions[index] += f" ({reason})"
        return captions


class Comparison:
    """Runs several models on an image, and draws a panel for each beside one for any ground truth.

    An image is a record with a `file_name` and, if it is labelled, `annotations` whose classes index `label_names`.
    A `threshold` of None is each detector's own default.
    """

    def __init__(
        self, models: Sequence[NamedModel], label_names: Sequence[str] = (), threshold: float | None = None
    ) -> None:
        self.models, self.label_names, self.threshold = models, label_names, threshold
        class_lists = [named.model.class_names for named in models]
        # The shortest list first: a COCO model's 91 classes would use up the colours.
        self.colours = class_colours(*sorted(class_lists, key=len), label_names)

    def figure(self, record: Record) -> Figure:
        """The figure of one image."""
        return self._draw(record, self._detect(record))

    def most_different(self, records: Sequence[Record], count: int) -> list[Figure]:
        """The figures of the `count` images with the most boxes that one model finds and another does not."""
        detected = [(record, self._detect(record)) for record in records]
        detected.sort(key=lambda pair: -_disagreement(pair[1]))
        return [self._draw(record, found) for record, found in detected[:count]]

    def _detect(self, record: Record) -> list[NamedBoxes]:
        found = []
        for named in self.models:
            detections, model = named.inspect(record["file_name"]).detections, named.model
            kept = detections[model.is_confident(detections, self.threshold)]
            found.append(NamedBoxes.from_instances(kept, model.class_names))
        return found

    def _draw(self, record: Record, found: Sequence[NamedBoxes]) -> Figure:
        image, panels, truth = read_image(record["file_name"]), [], None
        if "annotations" in record:
            truth = NamedBoxes.from_annotations(record["annotations"], self.label_names)
            panels.append(self._panel("ground truth", image, truth))
        for named, detections in zip(self.models, found, strict=True):
            summary = f"{len(detections.names)} found"
            if truth is not None:
                right, false = detections.match(truth)
                summary = f"{right} of {len(truth.names) - len(truth.ignored or {})} found, {false} false"
            panels.append(self._panel(f"{named.name}: {summary}", image, detections))
        return Figure(Path(record["file_name"]).name, panels, columns_for(panels))

    def _panel(self, title: str, image: np.ndarray, boxes: NamedBoxes) -> Panel:
        colours = [self.colours[name] for name in boxes.names]
        return Panel(title, draw_labelled(image, boxes.boxes, boxes.captions(), colours, panel_scale(*image.shape[:2])))


def _disagreement(found: Sequence[NamedBoxes]) -> int:
    """The number of boxes without a partner, between the two models that differ most."""
    most = 0
    for one, other in combinations(found, 2):
        shared, _ = one.match(other)
        most = max(most, len(one.names) + len(other.names) - 2 * shared)
    return most
