"""Joins the weight average, the pseudo-labels and the collapse guard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from detectron2.utils import comm
from torch import Tensor

from aqt.data.streams import Sample, has_true_labels
from aqt.labellers import DetectorLabeller, Labeller
from aqt.meta_arch import AdaptiveDetector
from aqt.methods.self_training.collapse import SOUND, Health
from aqt.methods.self_training.ema import WeightAverage
from aqt.methods.self_training.pseudo_labels import PseudoLabelling
from aqt.methods.self_training.thresholds import Thresholds
from aqt.runtime.settings import AMOUNT, SHARE, Settings, setting, with_settings


class SelfTrainingSettings(Settings, section="MODEL.TEACHER", node="train.teacher"):
    """The settings of `SelfTraining`."""

    average_span: float = setting(
        0.0,
        "the time constant of the weights' average, as a share of the steps after the burn-in. 0 is no teacher",
        SHARE,
    )
    precision: float = setting(0.95, "the precision on the source that a pseudo-label's score must reach", SHARE)
    doubt_precision: float = setting(0.5, "the same for doubtful boxes. With 0 they are background", SHARE)
    max_labels: float = setting(
        0.25, "a class's most pseudo-labels in an image, as a multiple of its boxes in a source image", AMOUNT
    )
    stop_on_collapse: bool = setting(True, "end the run if self-training collapses", affects_training=False)


@with_settings(SelfTrainingSettings)
class SelfTraining:
    """Trains a student on a labeller's confident detections in unlabelled images.

    It keeps an average of the student's weights, the teacher, which is the delivered model and by default the labeller.
    The labeller sees plain images, and the student learns from strong views of them.
    """

    def __init__(
        self, *, model: AdaptiveDetector, labeller: Labeller | None = None, images_per_pass: int = 0, **settings: Any
    ) -> None:
        """
        Args:
            model: the student. If its `pseudo_label_weight` is 0, its weights are only averaged.
            labeller: another source of pseudo-labels than the teacher.
            images_per_pass: the most images that the teacher takes at once. 0 is all.
        """
        self.settings = SelfTrainingSettings(**settings)
        self.student = model
        self.average = WeightAverage(model, self.settings.average_span)
        self.labeller = DetectorLabeller(self.average.model, images_per_pass) if labeller is None else labeller
        thresholds = Thresholds(
            model.detector.num_classes,
            precision=self.settings.precision,
            doubt_precision=self.settings.doubt_precision,
            max_labels=self.settings.max_labels,
        )
        self.pseudo_labelling = PseudoLabelling(thresholds).to(model.device)
        self.steps = 0  # that are in the average
        self._health = Health()
        self._last_sound: dict[str, Tensor] = {}  # the teacher's weights from before its signals began to drift
        self._labels_per_image: Tensor | None = None  # [K], in the last step
        self._images = 0  # that got pseudo-labels in the last step, in all processes

    def add_pseudo_labels(self, plain: Sequence[Sample], views: Sequence[Sample]) -> list[Sample]:
        """`views`, with `pseudo_labels` for the unlabelled ones. `plain` holds the same images, before augmentation."""
        if not self.steps:
            self.average.reset()
        unlabelled = [sample for sample in plain if not has_true_labels(sample)]
        if not (unlabelled and self.student.settings.pseudo_label_weight):
            return list(views)
        labelled = [sample for sample in plain if has_true_labels(sample)]
        labels = self.pseudo_labelling(self.labeller, labelled, unlabelled, self.steps)

        classes = torch.cat([each.gt_classes[~each.doubtful] for each in labels])
        counts = classes.bincount(minlength=self.student.detector.num_classes) / len(labels)
        self._labels_per_image = counts.to(self.student.device, non_blocking=True)
        self._images = len(labels) * comm.get_world_size()
        remaining = iter(labels)
        return [view if has_true_labels(view) else view | {"pseudo_labels": next(remaining)} for view in views]

    def signals(self) -> dict[str, Tensor]:
        """The counts of pseudo-labels, and the labeller's signals. There are none before the first pseudo-labels."""
        if self._labels_per_image is None:
            return {}
        signals = {"pseudo_labels": self._labels_per_image.sum()}
        for name, count in zip(self.student.class_names, self._labels_per_image, strict=False):
            signals[f"pseudo_labels/{name}"] = count
        return signals | self.pseudo_labelling.signals(self.student.class_names)

    def update_average(self, total_steps: int) -> None:
        """Call after each update of the student, of which there are `total_steps` after the burn-in."""
        self.average.update(self.steps, total_steps)
        self.steps += 1

    def check_for_collapse(self, signals: Mapping[str, float]) -> str:
        """Why training must stop, or "". On a collapse, the teacher goes back to its last sound weights."""
        if self._labels_per_image is None or not self.settings.stop_on_collapse:
            return ""
        severity, finding = self._health.update(signals, self._images)
        teacher = self.average.model.detector
        if severity < SOUND:
            self._last_sound = {}
        elif not self._last_sound:
            self._last_sound = {key: value.to("cpu", copy=True) for key, value in teacher.state_dict().items()}
        if severity < 1:
            return ""
        teacher.load_state_dict(self._last_sound)
        return f"Self-training collapsed: on the target, {finding}. This is the last sound model."

    def state_dict(self) -> dict[str, Any]:
        """All but the teacher's weights, which are the checkpoint's model. docs/checkpoints.md has the format."""
        if not self.steps:
            return {}
        return {
            "steps": self.steps,
            "student": self.student.detector.state_dict(),
            "tallies": dict(self.pseudo_labelling.state_dict()),
            "health": asdict(self._health),
            "last_sound": self._last_sound,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call while the student still holds the checkpoint's model, which becomes the teacher."""
        self.average.reset()
        self.pseudo_labelling.load_state_dict(state["tallies"])
        self.steps, self._health, self._last_sound = state["steps"], Health(**state["health"]), state["last_sound"]
