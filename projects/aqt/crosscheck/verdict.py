"""What a run concluded about its detector, as plain data, and its file verdict.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from aqt.runtime import limits
from aqt.runtime.atomic import write_atomically
from aqt.runtime.text_files import read_json, reading, shortened

VERDICT_FILE = "verdict.json"
BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"


@dataclass(frozen=True)
class Difference:
    """How the delivered detector compares with another, in points of AP50."""

    answer: str  # BETTER, WORSE or CANNOT_TELL
    change: float | None = None  # None if there was too little to go by
    # With labels only:
    before: float | None = None
    after: float | None = None
    low: float | None = None  # of the change's 95% interval
    high: float | None = None


@dataclass(frozen=True)
class Differences:
    """A `Difference` for each class that both detectors have, and for their mean."""

    mean: Difference
    by_class: dict[str, Difference]

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Differences":
        """Read what `dataclasses.asdict` gave."""
        by_class = {name: Difference(**each) for name, each in content["by_class"].items()}
        return cls(Difference(**content["mean"]), by_class)


@dataclass(frozen=True)
class Comparison:
    """The delivered detector against one that the user could have had without adaptation."""

    rival: str
    estimated: Differences  # without target labels
    measured: Differences | None  # on the validation set

    @property
    def differences(self) -> Differences:
        """The measured ones, or else the estimated."""
        return self.measured or self.estimated

    def sentence(self) -> str:
        """The answer, in words."""
        mean = self.differences.mean
        if mean.change == 0:
            return f"No change from {self.rival}."
        words = f"{mean.answer.capitalize()} than {self.rival}"
        if mean.answer == CANNOT_TELL:
            words = f"Cannot tell it from {self.rival}"
        if self.measured:
            interval = f"95% interval {mean.low:+.1f} to {mean.high:+.1f}"
            return f"{words}: AP50 {mean.before:.1f} to {mean.after:.1f} ({mean.change:+.1f}, {interval})."
        if mean.answer == CANNOT_TELL:
            advice = "Label 30 target images, and give them as --val with --resume."
            return " ".join([f"{words} over all classes.", *self._clear_classes(), advice])
        return f"{words}: {mean.change:+.0f} points of AP50, estimated without labels."

    def _clear_classes(self) -> list[str]:
        sentences = []
        for answer in (BETTER, WORSE):
            names = [name for name, each in self.differences.by_class.items() if each.answer == answer]
            if names:
                sentences.append(f"It is {answer} for {shortened(', '.join(names))}.")
        return sentences


@dataclass(frozen=True)
class Example:
    """An image's confident detections before and after. Each is (x0, y0, x1, y1) in 0..1, and a class's number."""

    file: str
    before: list[list[float]]
    after: list[list[float]]


@dataclass(frozen=True)
class Verdict:
    """Whether adaptation helped, whom the delivered detector trusts, and the thresholds to deploy."""

    comparisons: list[Comparison]
    thresholds: dict[str, float]
    partner: str = ""  # the name of the detector that is fused with the trained one
    partner_shares: dict[str, float] = field(default_factory=dict)  # of each class's scores
    held_out_source: int = 0  # images
    held_out_target: int = 0
    examples: list[Example] = field(default_factory=list)  # against the first rival

    def to_text(self) -> str:
        """A line for each comparison, and one for the thresholds."""
        thresholds = ", ".join(f"{name} {threshold:.2f}" for name, threshold in self.thresholds.items())
        return "\n".join([*(each.sentence() for each in self.comparisons), f"Thresholds: {thresholds}"])

    def save(self, folder: Path) -> None:
        """Write verdict.json into a run's folder."""
        write_atomically(folder / VERDICT_FILE, json.dumps(asdict(self), indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "Verdict":
        """Read the verdict.json in a run's folder."""
        content = read_json(folder / VERDICT_FILE, limits.IMAGE_LABELS_BYTES)
        with reading(folder / VERDICT_FILE):
            comparisons = []
            for each in content["comparisons"]:
                measured = each["measured"] and Differences.from_json(each["measured"])
                comparisons.append(Comparison(each["rival"], Differences.from_json(each["estimated"]), measured))
            examples = [Example(**each) for each in content["examples"]]
            return cls(**content | {"comparisons": comparisons, "examples": examples})
