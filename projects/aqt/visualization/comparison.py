"""Several models' detections side by side, with the ground truth."""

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
from aqt.visualization.colours import class_colours
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Figure, Panel, panel_scale
from aqt.visualization.inspection import NamedModel


class Findings(NamedTuple):
    """N boxes in one image. Classes go by name, since each model numbers its own."""

    boxes: np.ndarray  # [N, 4], XYXY in pixels
    names: list[str]
    scores: np.ndarray | None = None  # [N]; labels have none
    crowd: Sequence[bool] = ()

    @classmethod
    def of(cls, found: Instances, class_names: Sequence[str], threshold: float) -> "Findings":
        kept = found[found.scores >= threshold]
        names = [class_names[index] for index in kept.pred_classes.tolist()]
        return cls(kept.pred_boxes.tensor.numpy(), names, kept.scores.numpy(), [False] * len(kept))

    def match(self, reference: "Findings") -> tuple[int, int]:
        """How many of these detections find a box of `reference`, and how many are false, by evaluation's rules."""
        assert self.scores is not None
        ids = {class_key(name): index for index, name in enumerate([*self.names, *reference.names])}
        labels = [
            {"bbox": box, "category_id": ids[class_key(name)], "iscrowd": crowd}
            for box, name, crowd in zip(reference.boxes, reference.names, reference.crowd, strict=True)
        ]
        classes = np.array([ids[class_key(name)] for name in self.names], dtype=int)
        matches = match_image(self.boxes, self.scores, classes, labels)
        return int(matches.hits[:, 0].sum()), int(matches.misses[:, 0].sum())


class Comparison:
    """A record has a `file_name` and, if it is labelled, `annotations` whose classes index `label_names`."""

    def __init__(
        self, models: Sequence[NamedModel], label_names: Sequence[str] = (), threshold: float | None = None
    ) -> None:
        self.models, self.label_names, self.threshold = models, label_names, threshold
        # The shortest list first: a COCO model's 91 classes would use up the colours.
        self.colours = class_colours(*sorted((each.model.class_names for each in models), key=len), label_names)

    def figure(self, record: Record) -> Figure:
        return self._draw(record, self._detect(record))

    def most_different(self, records: Sequence[Record], count: int) -> list[Figure]:
        """The images with the most boxes that one model finds and another does not. No label chooses them."""
        found = sorted(((record, self._detect(record)) for record in records), key=lambda pair: -_difference(pair[1]))
        return [self._draw(*pair) for pair in found[:count]]

    def _detect(self, record: Record) -> list[Findings]:
        return [
            Findings.of(
                each.inspect(record["file_name"]).detections,
                each.model.class_names,
                each.model.threshold(self.threshold),
            )
            for each in self.models
        ]

    def _draw(self, record: Record, found: Sequence[Findings]) -> Figure:
        image, panels = read_image(record["file_name"]), []
        truth = self._truth(record["annotations"]) if "annotations" in record else None
        if truth is not None:
            panels.append(self._panel("ground truth", image, truth))
        for each, findings in zip(self.models, found, strict=True):
            summary = f"{len(findings.names)} found"
            if truth is not None:
                right, false = findings.match(truth)
                summary = f"{right} of {truth.crowd.count(False)} found, {false} false"
            panels.append(self._panel(f"{each.name}: {summary}", image, findings))
        return Figure(Path(record["file_name"]).name, panels, columns=2 if len(panels) == 4 else 3)

    def _truth(self, annotations: Sequence[dict[str, Any]]) -> Findings:
        return Findings(
            np.array([entry["bbox"] for entry in annotations], dtype=float).reshape(-1, 4),
            [self.label_names[entry["category_id"]] for entry in annotations],
            crowd=[bool(entry["iscrowd"]) for entry in annotations],
        )

    def _panel(self, title: str, image: np.ndarray, findings: Findings) -> Panel:
        if findings.scores is None:
            labels = [name + " (crowd)" * crowd for name, crowd in zip(findings.names, findings.crowd, strict=True)]
        else:
            labels = [f"{name} {score:.0%}" for name, score in zip(findings.names, findings.scores, strict=True)]
        colours = [self.colours[name] for name in findings.names]
        return Panel(title, draw_labelled(image, findings.boxes, labels, colours, panel_scale(*image.shape[:2])))


def _difference(found: Sequence[Findings]) -> int:
    """The boxes without a partner, between the two models that differ most."""
    pairs = combinations(found, 2)
    return max((len(one.names) + len(other.names) - 2 * one.match(other)[0] for one, other in pairs), default=0)
