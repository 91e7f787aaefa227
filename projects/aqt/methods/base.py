"""The interface between a method and the trainer."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from aqt.data.streams import Sample
from aqt.meta_arch import AdaptiveDetector


class Method:
    """The hooks of a training step, in the order in which the trainer calls them. Here they all do nothing.

    In a job of several processes, every process calls every hook.
    """

    def __init__(self, model: AdaptiveDetector) -> None:
        self.model = model
        self.burn_in = 0  # the first steps, in which no alignment runs
        self.stop_reason = ""  # Once this is set, training ends.

    @property
    def first_unlabelled_step(self) -> int:
        """The step from which the trainer draws from unlabelled streams."""
        return self.burn_in

    @property
    def delivered_model(self) -> AdaptiveDetector:
        """The model that is scored and saved."""
        return self.model

    def prepare(self, batch: list[Sample], seed: int, step: int) -> list[Sample]:
        """The step's images as the model will learn from them, given those that the streams drew."""
        return batch

    def aligns(self, step: int) -> bool:
        """Whether the model's alignments add their losses in this step."""
        return False

    def after_pass(self, share: float) -> None:
        """Called after each forward and backward pass in which the alignments ran, with its share of the images."""

    def signals(self) -> dict[str, Tensor]:
        """Scalars to log for the step. The trainer averages them over the processes."""
        return {}

    def after_update(self, step: int, max_iter: int, signals: Mapping[str, float]) -> None:
        """Called after the optimizer's step, with the averaged `signals`. A step that is not finite skips it."""

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs besides the delivered model, as tensors and builtin types."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. `self.model` holds its delivered weights, and gets those that were being trained."""
        if state:
            self.model.detector.load_state_dict(state["student"])

    def resume_at(self, step: int, stop_reason: str) -> None:
        """Called after `load_state_dict`, with the next step and any reason for which the saved run had stopped."""


class SourceOnly(Method):
    """Learns from labelled images alone: the baseline that adaptation is measured against."""
