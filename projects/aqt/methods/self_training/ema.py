"""An exponential moving average (EMA) of a detector's weights: the mean teacher."""

from copy import deepcopy

import torch
from torch import nn

from aqt.detectors.backbones.batch_norm import running_statistics
from aqt.meta_arch import AdaptiveDetector


class WeightAverage:
    """Holds `model`, a copy of the student without its alignments, which no gradient reaches."""

    def __init__(self, student: AdaptiveDetector, span: float) -> None:
        """`span` is the time constant of the average, as a share of all its steps."""
        self.student, self.span = student, span
        self.model = deepcopy(student, {id(student.adapters): nn.ModuleDict()}).eval().requires_grad_(False)
        self._statistics = running_statistics(self.model)

    def reset(self) -> None:
        """Take the student's present weights."""
        self.model.detector.load_state_dict(self.student.detector.state_dict())

    @torch.no_grad()
    def update(self, step: int, total_steps: int) -> None:
        """Move towards the student, after the `step`-th (from 0) of `total_steps`."""
        # At first the average is over few steps, or it would lag behind all that the student learns early.
        rate = max(1 / max(self.span * total_steps, 1), 3 / (step + 3))
        averages, weights = [], []
        for average, weight in zip(self.model.detector.parameters(), self.student.detector.parameters(), strict=True):
            if weight.requires_grad:
                averages.append(average)
                weights.append(weight)
        torch._foreach_lerp_(tuple(averages), tuple(weights), rate)
        if self._statistics:
            torch._foreach_lerp_(self._statistics, running_statistics(self.student), rate)
