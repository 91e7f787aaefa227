"""Losses and scores over the steps, and precision against recall."""

from collections.abc import Sequence

import numpy as np

from aqt.report.charts import Line, line_chart
from aqt.report.runs import Run, Series
from aqt.report.sections import Section
from aqt.report.verdict import test_sets

MOST_CLASSES = 12  # that get a chart of their own
# The last decoder layer's loss on the source: the one that every run has.
_DETECTION_LOSSES = ("loss_ce", "loss_bbox", "loss_giou")


def training_curves(runs: Sequence[Run]) -> Section:
    section = Section("Loss and score")
    charts = {
        "Detection loss on the source": [_detection_loss(run) for run in runs],
        "Total loss, with adaptation's terms": [run.metrics.get("total_loss", {}) for run in runs],
    }
    for title, series in charts.items():
        if any(series):
            section.charts.append(line_chart(title, _lines(runs, series), "step", "loss"))
    for test_set in test_sets(runs):
        series = [run.metrics.get(run.score_keys.get(test_set, ""), {}) for run in runs]
        if any(series):
            note = "" if max(map(len, series)) > 1 else "Scored once. Set TEST.EVAL_PERIOD to get a curve."
            title = f"AP50 on {test_set.title}"
            section.charts.append(line_chart(title, _lines(runs, series), "step", "AP50", note=note))
    falling = "A falling loss does not show that the model got better on the target."
    section.paragraphs.append(falling if section.charts else "These runs logged no loss.")
    return section


def precision_recall(runs: Sequence[Run]) -> Section:
    section = Section("Precision and recall")
    for test_set in test_sets(runs):
        scores = [run.scores.get(test_set) for run in runs]
        boxes = {name: each.boxes.get(name, 0) for each in scores if each for name in each.precision}
        if len(boxes) > MOST_CLASSES:
            section.paragraphs.append(f"For {test_set.title}, these are the {MOST_CLASSES} classes with most boxes.")
        for name in sorted(boxes, key=lambda name: -boxes[name])[:MOST_CLASSES]:
            curves = [each.precision.get(name, []) if each else [] for each in scores]
            points = [dict(zip(np.linspace(0, 1, len(curve)).tolist(), curve, strict=True)) for curve in curves]
            title = f"{name}, on {test_set.title}"
            section.charts.append(line_chart(title, _lines(runs, points), "recall", "precision", share=True))
    if section.charts:
        section.paragraphs.insert(0, "At IoU 0.5, over the whole test set. The area under a curve is its AP50.")
    section.paragraphs += [
        f"The run “{run.name}” saved no curves for {test_set.title}."
        for run in runs
        for test_set, each in run.scores.items()
        if not each.precision
    ]
    section.paragraphs = section.paragraphs or ["These curves need a score on a labelled test set."]
    return section


def _lines(runs: Sequence[Run], points: Sequence[dict]) -> list[Line]:
    return [Line(index, run.name, own) for index, (run, own) in enumerate(zip(runs, points, strict=True))]


def _detection_loss(run: Run) -> Series:
    terms = [run.metrics.get(key, {}) for key in _DETECTION_LOSSES]
    return {step: sum(term[step] for term in terms) for step in terms[0] if all(step in term for term in terms)}
