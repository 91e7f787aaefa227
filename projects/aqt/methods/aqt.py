"""AQT (Huang et al., IJCAI 2022): adversarial queries align the detector's features across the domains."""

from torch import Tensor

from aqt.adaptation import Alignment
from aqt.data.streams import Sample
from aqt.meta_arch import AdaptiveDetector
from aqt.methods.base import Method


class AQT(Method):
    """After the burn-in, adds the losses of the model's alignments, and logs how often each tells the domain."""

    def __init__(self, model: AdaptiveDetector, *, burn_in: int = 0) -> None:
        super().__init__(model)
        self.burn_in = burn_in
        self._accuracies: dict[str, Tensor] = {}

    def prepare(self, batch: list[Sample], seed: int, step: int) -> list[Sample]:
        self._accuracies = {}
        return batch

    def aligns(self, step: int) -> bool:
        return step >= self.burn_in and len(self.model.adapters) > 0

    def after_pass(self, share: float) -> None:
        for name, adapter in self.model.adapters.items():
            if isinstance(adapter, Alignment):
                self._accuracies[name] = self._accuracies.get(name, 0.0) + adapter.accuracy * share

    def signals(self) -> dict[str, Tensor]:
        return {f"domain_accuracy/{name}": accuracy for name, accuracy in self._accuracies.items()}
