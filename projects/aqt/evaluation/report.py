"""A score with all that is needed to compare it: as a table and as JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np
from tabulate import tabulate

from aqt.data.labelled import class_key
from aqt.evaluation.average_precision import RECALL_LEVELS
from aqt.evaluation.published import Published

METRIC = "AP50: average precision at IoU 0.5 by COCO's rules, in percent. AP is COCO's mean over IoU 0.5:0.95"
CURVES_FILE = "precision_recall.json"


def curves_to_json(class_names: Iterable[str], curves: np.ndarray) -> str:
    """The content of precision_recall.json, from the precision at IoU 0.5, [classes, recall levels]."""
    precision = dict(zip(class_names, curves.round(5).tolist(), strict=True))
    return json.dumps({"iou": 0.5, "recall": RECALL_LEVELS.round(2).tolist(), "precision": precision}) + "\n"


@dataclass
class Report:
    """The scores of one evaluation, with the images, classes and protocol that they were measured on."""

    dataset: str
    protocol: str
    images: int
    classes: dict[str, int]  # those averaged, with their number of labelled boxes
    not_averaged: dict[str, str]  # the others, with the reason
    bbox: dict[str, float]
    paper: Published | None

    def to_json(self) -> str:
        """The content of results.json."""
        return json.dumps({"metric": METRIC, **asdict(self)}, indent=2) + "\n"

    def to_text(self) -> str:
        """A table of AP50 by class for the log, with the paper's rows where they are comparable."""
        scores = [self.bbox[f"AP50-{name}"] for name in self.classes]
        rows: list[list] = [["this model", self.bbox["AP50"], *scores, self.bbox["AP"], self.bbox["AP75"]]]
        if self.paper:
            by_class = [self.paper.aqt_by_class[class_key(name)] for name in self.classes]
            rows += [
                ["paper: AQT", self.paper.aqt, *by_class],
                ["paper: source only", self.paper.source_only],
            ]
        lines = [
            f"AP50 {self.bbox['AP50']:.1f} on {self.dataset} ({self.images} images; {self.protocol})",
            tabulate(rows, ["", "AP50", *self.classes, "AP", "AP75"], tablefmt="pipe", floatfmt=".1f"),
            f"{METRIC}.",
            f"Averaged over: {', '.join(self.classes)}.",
        ]
        if self.not_averaged:
            reasons = (f"{name} ({reason})" for name, reason in self.not_averaged.items())
            lines.append(f"Not averaged: {', '.join(reasons)}.")
        if self.paper:
            lines.append(f"The paper's rows are its figures for {self.paper.task} (Huang et al., IJCAI 2022).")
        return "\n".join(lines)
