"""The evaluator that scores a detector by AP50, with Detectron2's `DatasetEvaluator` interface."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from aqt.data.catalog import load_labelled
from aqt.data.labelled import LabelledSet, class_key
from aqt.evaluation.average_precision import Matches, detection_limit, match_image, precision_curves
from aqt.evaluation.published import published_for
from aqt.evaluation.report import CURVES_FILE, Report, curves_to_json
from aqt.runtime.atomic import write_atomically
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)


class AP50Evaluator(DatasetEvaluator):
    """Scores boxes by AP at IoU 0.5, averaged over the classes that both the model and the labels have.

    Args:
        dataset: the labels, or a name or path for `load_labelled`.
        class_names: the model's classes, which `pred_classes` index. By default, the dataset's.
        output_dir: where to write results.json and precision_recall.json.
    """

    def __init__(
        self,
        dataset: LabelledSet | str,
        class_names: Sequence[str] | None = None,
        output_dir: str | None = None,
    ) -> None:
        self._dataset = load_labelled(dataset, split="val") if isinstance(dataset, str) else dataset
        self._output_dir = output_dir
        self._labels = {record["image_id"]: record["annotations"] for record in self._dataset.records}
        self._limit = detection_limit(self._labels.values())

        model_classes = self._dataset.class_names if class_names is None else class_names
        self._to_dataset_class = np.full(len(model_classes), -1)
        self._box_counts: dict[int, int] = {}  # of the classes that are averaged
        self._not_averaged: dict[str, str] = {}
        matches, counts = self._dataset.match_classes(model_classes), self._dataset.box_counts()
        for index, name in enumerate(self._dataset.class_names):
            if class_key(name) in self._dataset.unscored:
                self._not_averaged[name] = "not scored in this protocol"
            elif matches[index] is None:
                self._not_averaged[name] = "not a class of the model"
            elif not counts[index]:
                self._not_averaged[name] = "no labelled boxes"
            else:
                self._to_dataset_class[matches[index]] = index
                self._box_counts[index] = counts[index]
        for index, name in enumerate(model_classes):
            if index not in matches:
                self._not_averaged[name] = "not a class of the dataset"
        if not self._box_counts:
            raise InputError(f"{self._dataset.name} has no boxes to score of {', '.join(model_classes)}")
        self.reset()

    def reset(self) -> None:
        """Forget the detections seen so far."""
        self._matches: dict[int | str, Matches] = {}

    def process(self, inputs: list[dict], outputs: list[dict]) -> None:
        """Match a batch's detections with the labels.

        Each input has an `image_id`, and each output has `instances` in the original image's pixels.
        """
        for image, output in zip(inputs, outputs, strict=True):
            image_id, instances = image["image_id"], output["instances"].to("cpu")
            if image_id not in self._labels:
                raise InputError(f"{self._dataset.name} has no image with the id {image_id!r}")
            classes, known = instances.pred_classes.long().numpy(), len(self._to_dataset_class)
            if ((classes < 0) | (classes >= known)).any():
                raise InputError(f"the model predicts classes beyond the {known} that the evaluator was given")
            self._matches[image_id] = match_image(
                instances.pred_boxes.tensor.detach().numpy(),
                instances.scores.detach().float().numpy(),
                self._to_dataset_class[classes],
                self._labels[image_id],
                self._limit,
            )

    def evaluate(self) -> dict[str, dict[str, float]]:
        """Gather all processes' matches, log the scores, and write them to the output folder.

        Returns {"bbox": {"AP50", "AP50-<class>", "AP", "AP75"}} in percent, and {} in every process but the main
        one.
        """
        shares = comm.gather(self._matches, dst=0)
        if not comm.is_main_process():
            return {}
        matches: dict[int | str, Matches] = {}
        for share in shares:
            matches |= share
        unseen = len(self._labels) - len(matches)
        if unseen:
            logger.warning("%d images were never given to the evaluator; their boxes count as missed", unseen)
        # In the dataset's order, so that equal scores rank the same on any number of processes.
        images = [matches[image_id] for image_id in self._labels if image_id in matches]
        curves = precision_curves(images, self._box_counts)
        report = self._report(100 * curves.mean(axis=-1), len(images))
        logger.info("%s", report.to_text())
        if self._output_dir:
            write_atomically(Path(self._output_dir, "results.json"), report.to_json())
            write_atomically(Path(self._output_dir, CURVES_FILE), curves_to_json(report.classes, curves[:, 0]))
        return {"bbox": report.bbox}

    def _report(self, precisions: np.ndarray, images_seen: int) -> Report:
        """Build the report from each class's AP in percent, [classes, IoU thresholds]."""
        dataset = self._dataset
        classes = {dataset.class_names[index]: count for index, count in self._box_counts.items()}
        at_50, at_75 = precisions[:, 0], precisions[:, 5]
        bbox = {"AP50": float(at_50.mean())}
        for name, value in zip(classes, at_50, strict=True):
            bbox[f"AP50-{name}"] = float(value)
        bbox |= {"AP": float(precisions.mean()), "AP75": float(at_75.mean())}
        paper = published_for(dataset.benchmark, images_seen, list(classes))
        return Report(dataset.name, dataset.protocol, len(self._labels), classes, self._not_averaged, bbox, paper)
