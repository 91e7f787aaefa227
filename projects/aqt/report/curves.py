"""The report's charts of losses and scores over the steps, and of precision against recall."""

import re
from collections.abc import Sequence

import numpy as np

from aqt.meta_arch.supervision import PSEUDO_LABELS
from aqt.report.charts import Line, line_chart
from aqt.report.runs import Run, Series, TestSet
from aqt.report.scores import test_sets
from aqt.report.sections import Section

MOST_CLASSES = 12  # that get a chart of their own
# A DETR also logs each loss for its earlier decoder layers and for its encoder's proposals.
_AUXILIARY_LOSS = re.compile(r"_(\d+|enc)$")


def training_curves(runs: Sequence[Run]) -> Section:
    """The section that charts each run's detection loss, total loss and AP50 by step."""
    section = Section("Loss and score")
    losses = {
        "Detection loss on the source": list(map(detection_loss, runs)),
        "Total loss, with adaptation's terms": [run.metrics.get("total_loss", {}) for run in runs],
    }
    for title, series in losses.items():
        section.add_chart(line_chart(title, _lines(runs, series), "step", "loss"))
    for test_set in test_sets(runs):
        series = [run.metrics.get(run.score_keys.get(test_set, ""), {}) for run in runs]
        section.add_chart(line_chart(f"AP50 on {test_set.title}", _lines(runs, series), "step", "AP50"))
    if section.charts:
        section.paragraphs.append("A falling loss does not show that the model got better on the target.")
    return section


def detection_loss(run: Run) -> Series:
    """The sum of the detector's own losses on the source, by step, without adaptation's and auxiliary terms."""
    adaptation_terms = (*run.checkpoint["architecture"]["adapters"], PSEUDO_LABELS)
    terms = []
    for key, series in run.metrics.items():
        name = key.removeprefix("loss_")
        if key.startswith("loss_") and name not in adaptation_terms and not _AUXILIARY_LOSS.search(key):
            terms.append(series)
    if not terms:
        return {}
    steps_with_all_terms = set(terms[0]).intersection(*terms)
    return {step: sum(term[step] for term in terms) for step in sorted(steps_with_all_terms)}


def precision_recall(runs: Sequence[Run]) -> Section:
    """The section that charts precision against recall, for each class of each test set."""
    section = Section("Precision and recall")
    for test_set in test_sets(runs):
        _add_class_charts(section, test_set, runs)
    if section.charts:
        section.paragraphs.insert(0, "At IoU 0.5, over the whole test set. The area under a curve is its AP50.")
    for run in runs:
        for test_set, scores in run.scores.items():
            if not scores.precision:
                section.paragraphs.append(f"The run “{run.name}” saved no curves for {test_set.title}.")
    return section


def _add_class_charts(section: Section, test_set: TestSet, runs: Sequence[Run]) -> None:
    box_counts: dict[str, int] = {}
    lines: dict[str, list[Line]] = {}
    for colour, run in enumerate(runs):
        if test_set not in run.scores:
            continue
        scores = run.scores[test_set]
        for name, precision in scores.precision.items():
            box_counts[name] = scores.boxes.get(name, 0)
            recall = np.linspace(0, 1, len(precision)).tolist()
            lines.setdefault(name, []).append(Line(colour, run.name, dict(zip(recall, precision, strict=True))))
    if len(box_counts) > MOST_CLASSES:
        section.paragraphs.append(f"For {test_set.title}, these are the {MOST_CLASSES} classes with most boxes.")
    for name in sorted(box_counts, key=lambda name: -box_counts[name])[:MOST_CLASSES]:
        title = f"{name}, on {test_set.title}"
        section.add_chart(line_chart(title, lines[name], "recall", "precision", share=True))


def _lines(runs: Sequence[Run], series: Sequence[Series]) -> list[Line]:
    return [Line(index, run.name, points) for index, (run, points) in enumerate(zip(runs, series, strict=True))]
