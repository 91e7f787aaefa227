"""plus, aqt's own method: AQT with strong views and self-training. docs/plus.md explains it."""

from collections.abc import Mapping
from typing import Any

from detectron2.utils import comm
from torch import Tensor

from aqt.data.streams import Sample, has_true_labels
from aqt.data.transforms.views import StrongViews
from aqt.meta_arch import AdaptiveDetector
from aqt.methods.aqt import AQT
from aqt.methods.self_training import SelfTraining
from aqt.runtime.errors import InputError

_VIEW_STREAM = 2  # Part of each view's seed. The loaders have 0 and 1.


class Plus(AQT):
    """Trains on strong views from the step `views_start`, and adds alignment and self-training after the burn-in.

    Each part may be left out.
    """

    def __init__(
        self,
        model: AdaptiveDetector,
        *,
        views: StrongViews | None,
        self_training: SelfTraining | None,
        burn_in: int = 0,
        views_start: int = 0,
        restyles: bool = False,
    ) -> None:
        """If the views restyle, they need the target's images from their start, even during the burn-in."""
        super().__init__(model, burn_in=burn_in)
        self.views, self.views_start, self.self_training = views, views_start, self_training
        self.restyles = restyles

    @property
    def first_unlabelled_step(self) -> int:
        return min(self.burn_in, self.views_start) if self.restyles else self.burn_in

    @property
    def delivered_model(self) -> AdaptiveDetector:
        """The averaged model, once there is one."""
        if self.self_training and self.self_training.steps:
            return self.self_training.average.model
        return self.model

    def prepare(self, batch: list[Sample], seed: int, step: int) -> list[Sample]:
        plain = sorted(super().prepare(batch, seed, step), key=lambda sample: sample["is_target"])
        batch = self._strong_views(plain, seed, step)
        self_training = self.self_training if step >= self.burn_in else None
        if self_training:
            batch = self_training.add_pseudo_labels(plain, batch)
        if self.aligns(step):
            return batch
        # Any other image has only lent its look to a labelled one.
        return [sample for sample in batch if has_true_labels(sample) or "pseudo_labels" in sample]

    def _strong_views(self, batch: list[Sample], seed: int, step: int) -> list[Sample]:
        """`batch` has its source images first. The views keep its order."""
        if self.views is None or step < self.views_start:
            return batch
        # On the model's device: a GPU would wait most of a second for the CPU to make them.
        moved = [sample | {"image": sample["image"].to(self.model.device, non_blocking=True)} for sample in batch]
        source = [sample for sample in moved if not sample["is_target"]]
        target = moved[len(source) :]
        # By an image's place in the whole batch, so that the number of processes changes nothing.
        processes = comm.get_world_size()
        places = range(comm.get_rank(), max(len(source), len(target)) * processes, processes)
        seeds = [[seed, step, _VIEW_STREAM, place] for place in places]
        if "view_number" in batch[0]:  # A view that is repeated must look the same each time.
            seeds = [[_VIEW_STREAM, sample["view_number"]] for sample in max(source, target, key=len)]
        source, target = self.views(source, target, seeds)
        return source + target

    def signals(self) -> dict[str, Tensor]:
        return (self.self_training.signals() if self.self_training else {}) | super().signals()

    def after_update(self, step: int, max_iter: int, signals: Mapping[str, float]) -> None:
        if self.self_training and step >= self.burn_in:
            self.self_training.update_average(total_steps=max_iter - self.burn_in)
            self.stop_reason = self.self_training.check_for_collapse(signals)

    def state_dict(self) -> dict[str, Any]:
        return self.self_training.state_dict() if self.self_training else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.self_training and state:
            self.self_training.load_state_dict(state)
        super().load_state_dict(state)

    def resume_at(self, step: int, stop_reason: str) -> None:
        if self.self_training is None:
            return
        if self.self_training.steps and step < self.burn_in:
            raise InputError("The run has a teacher already, so SOLVER.BURN_IN cannot move past its step.")
        if self.self_training.settings.stop_on_collapse:
            self.stop_reason = stop_reason  # A requeued job must not train the student on.
