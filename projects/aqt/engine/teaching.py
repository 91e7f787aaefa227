"""What a step does besides alignment: pseudo-labels, strong views and averaging."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from detectron2.utils import comm
from torch import Tensor

from aqt.data.loaders import Record
from aqt.data.transforms.views import StrongViews
from aqt.engine.collapse import SOUND, Health
from aqt.meta_arch import AdaptiveDetector, Teacher

_VIEW_STREAM = 2  # The loaders have 0 and 1.


class Teaching:
    """With neither a teacher nor views, it changes nothing."""

    def __init__(
        self,
        teacher: Teacher | None = None,
        views: StrongViews | None = None,
        *,
        burn_in: int = 0,
        views_start: int = 0,
    ) -> None:
        """The teacher begins at the step `burn_in`, and the views at `views_start`."""
        self.teacher, self.views, self.burn_in, self.views_start = teacher, views, burn_in, views_start
        self.steps = 0  # that the teacher has followed
        self.collapse = ""  # why training must stop
        self._health = Health()
        self._last_sound: dict[str, Tensor] = {}  # the teacher's weights, while it is not sound itself
        self._label_counts: Tensor | None = None

    @property
    def restyles(self) -> bool:
        return bool(self.views and self.views.restyle)

    @property
    def first_target_step(self) -> int:
        return min(self.burn_in, self.views_start) if self.restyles else self.burn_in

    @property
    def averaged_model(self) -> AdaptiveDetector | None:
        return self.teacher.model if self.teacher and self.steps else None

    def prepare(
        self, student: AdaptiveDetector, source: list[Record], target: list[Record], seed: Sequence[int]
    ) -> tuple[list[Record], list[Record]]:
        """A step's images as the student gets them. `seed` is the run's, and the step. Every process must call this."""
        plain_source, plain_target, step = source, target, seed[-1]
        if self.views and step >= self.views_start:
            # By an image's place in the whole batch, so that the number of processes changes nothing.
            places = range(comm.get_rank(), len(source) * comm.get_world_size(), comm.get_world_size())
            # On the model's device: a GPU would wait most of a second for the CPU to make them.
            source, target = (
                [sample | {"image": sample["image"].to(student.device, non_blocking=True)} for sample in domain]
                for domain in (source, target)
            )
            source, target = self.views(source, target, [[*seed, _VIEW_STREAM, place] for place in places])
        if step < self.burn_in or not (student.adapters or student.pseudo_label_weight):
            target = []  # It only lent its look to the source.
        if step < self.burn_in:
            return source, target
        if self.teacher and not self.steps:
            self.teacher.start_from(student)
        if self.teacher and student.pseudo_label_weight:
            labels = self.teacher.teach(plain_source, plain_target, self.steps)
            target = [sample | {"pseudo_labels": each} for sample, each in zip(target, labels, strict=True)]
            classes = torch.cat([each.gt_classes[~each.doubtful] for each in labels])
            counts = classes.bincount(minlength=student.detector.num_classes) / len(target)
            self._label_counts = counts.to(student.device, non_blocking=True)
        return source, target

    def follow(self, student: AdaptiveDetector, steps: int) -> None:
        """Call after each update of the student. `steps` is how many there are after the burn-in."""
        if self.teacher:
            self.teacher.follow(student, self.steps, steps)
            self.steps += 1

    def watch(self, signals: Mapping[str, float], images: int) -> None:
        """Judge a step's `signals`, the same in every process. On a collapse, the last sound teacher returns."""
        if self.teacher is None or self._label_counts is None or not self.teacher.stop_on_collapse:
            return
        severity, finding = self._health.update(signals, images)
        detector = self.teacher.model.detector
        if severity < SOUND:
            self._last_sound = {}
        elif not self._last_sound:
            self._last_sound = {key: value.to("cpu", copy=True) for key, value in detector.state_dict().items()}
        if severity >= 1:
            detector.load_state_dict(self._last_sound)
            self.collapse = f"Self-training collapsed: on the target, {finding}. This is the last sound model."

    def signals(self) -> dict[str, Tensor]:
        if self.teacher is None or self._label_counts is None:
            return {}
        by_class = zip(self.teacher.model.class_names, self._label_counts, strict=False)
        return {
            "pseudo_labels": self._label_counts.sum(),
            **{f"pseudo_labels/{name}": count for name, count in by_class},
            **self.teacher.signals(),
        }

    def state_dict(self, student: AdaptiveDetector) -> dict[str, Any]:
        """The teacher's weights are not here: they are the checkpoint's model."""
        if self.teacher is None or not self.steps:
            return {}
        tallies = {key: value for key, value in self.teacher.state_dict().items() if not key.startswith("model.")}
        return {
            "steps": self.steps,
            "student": student.detector.state_dict(),
            "tallies": tallies,
            "health": asdict(self._health),
            "last_sound": self._last_sound,
        }

    def load_state_dict(self, student: AdaptiveDetector, state: dict[str, Any]) -> None:
        """`student` holds the checkpoint's model, which goes to the teacher."""
        if not state:
            return
        if self.teacher:
            self.teacher.start_from(student)
            # With keys left out, Detectron2's frozen norms would reset their statistics.
            self.teacher.load_state_dict(self.teacher.state_dict() | state["tallies"])
            self.steps, self._health, self._last_sound = state["steps"], Health(**state["health"]), state["last_sound"]
        student.detector.load_state_dict(state["student"])
