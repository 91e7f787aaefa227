"""What the public functions return. Each result is plain data, which can be printed, compared and pickled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aqt.crosscheck.verdict import Verdict


@dataclass(frozen=True)
class Scores:
    """A detector's average precision on one labelled set, in percent."""

    ap50: float  # at IoU 0.5, as the mean over the classes
    ap: float  # COCO's mean over IoU 0.5 to 0.95
    ap75: float
    ap50_by_class: dict[str, float]

    @classmethod
    def from_results(cls, results: Mapping[str, Mapping[str, float]]) -> "Scores":
        """Read what `AP50Evaluator.evaluate` returns, or the content of a results.json."""
        metrics = results["bbox"]
        by_class = {}
        for key, value in metrics.items():
            if key.startswith("AP50-"):
                by_class[key.removeprefix("AP50-")] = value
        return cls(metrics["AP50"], metrics["AP"], metrics["AP75"], by_class)


@dataclass(frozen=True)
class AdaptResult:
    """What `aqt.adapt` made."""

    weights: Path  # of the adapted detector. After a dry run, where they would be
    plan: str = field(repr=False)  # as it was printed
    report: Path | None = None  # None after a dry run
    scores: Scores | None = None  # None without validation labels
    baseline_scores: Scores | None = None  # of the source-only run, if there was one
    verdict: Verdict | None = field(default=None, repr=False)  # None after a dry run


@dataclass(frozen=True)
class TrainResult:
    """What `aqt.train` made."""

    output: Path  # the run's folder
    weights: Path | None  # None with `eval_only`
    scores: tuple[Scores, ...]  # one for each test set, in the config's order. Of several machines, the first has them


@dataclass(frozen=True)
class PredictResult:
    """What `aqt.predict` wrote."""

    predictions: Path  # predictions.json
    images: int  # how many images or video frames were read
    boxes: int


@dataclass(frozen=True)
class ConvertResult:
    """What `aqt.convert` read and wrote."""

    output: Path  # the COCO file
    image_folder: Path  # its file names are relative to this
    images: int
    boxes: int
    protocol: str  # how the labels were read
    notes: tuple[str, ...]  # what was skipped, merged or clipped


@dataclass(frozen=True)
class DemoResult:
    """What `aqt.run_demo` made."""

    scores: dict[str, Scores]  # in fog, of "source only" and "AQT"
    pictures: Path  # a folder
    report: Path
