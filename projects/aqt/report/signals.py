"""The report's sections on what can be measured in the target without its labels."""

from collections.abc import Sequence
from statistics import fmean

import torch
from numpy.lib.stride_tricks import sliding_window_view

from aqt.inspection.features import DomainSample, ModelSamples
from aqt.meta_arch import AdaptiveDetector
from aqt.report.charts import Line, line_chart
from aqt.report.runs import Run, Series
from aqt.report.sections import Section, Table

_ACCURACY = "domain_accuracy/"
_CLEAR_CHANGE = 0.1  # in accuracy; less may be noise
_READS = {
    "space": "the encoder's places in the image",
    "channel": "the encoder's channels",
    "instance": "the decoder's object queries",
    "backbone": "the backbone's features",
}
_BY_CLASS = {
    "source_boxes": "source boxes",
    "sure_detections": "confident detections",
    "pseudo_labels": "pseudo-labels",
}


def label_free_signals(runs: Sequence[Run], samples: Sequence[ModelSamples]) -> Section:
    """The section with detection counts by domain, the teacher's pseudo-labels and the discriminators' accuracy."""
    section = Section("Label-free signals")
    if samples:
        section.paragraphs.append(
            "A model that finds far less in the target than in the source may be missing objects, or the target may "
            "hold fewer. More detections may also be false ones: look at the pictures."
        )
        section.tables.append(_detection_rates(samples))
    for run in runs:
        if "pseudo_labels" in run.metrics:
            _add_teacher(section, run)
        rows = [[name, f"{final_mean(series):.0%}"] for name, series in _accuracies(run).items()]
        if rows:
            section.tables.append(Table(f"Discriminators of “{run.name}” (chance is 50%)", ["", "accuracy"], rows))
    if section.tables:
        caution = "These use no target labels. They can show that a run went wrong, but they are no score."
        section.paragraphs.insert(0, caution)
    return section


def discriminators(runs: Sequence[Run]) -> Section:
    """The section that charts each discriminator's accuracy by step, and says what its curve means."""
    section = Section("Discriminators")
    for index, run in enumerate(runs):
        for name, series in _accuracies(run).items():
            lines, note = [Line(index, run.name, series)], explain_accuracy(name, series)
            section.add_chart(line_chart(name, lines, "step", "accuracy", share=True, level=0.5, note=note))
    if section.charts:
        section.paragraphs.append(
            "Each discriminator guesses whether an image is from the source or the target, while the detector learns "
            "to hide that. The dashed line is chance. Domains that look alike to it need not mean better boxes."
        )
    return section


def explain_accuracy(name: str, series: Series) -> str:
    """A plain sentence on a discriminator's accuracy at the end of training, and on how it got there.

    A discriminator starts at chance and rises as it learns. Only a fall from there shows that alignment has worked.
    """
    means = _running_means(series)
    first, peak, accuracy = means[0], max(means), means[-1]
    if accuracy >= 0.9:
        sense = "the domains are still easy to tell apart there"
    elif accuracy >= 0.6 and peak - accuracy >= _CLEAR_CHANGE:
        sense = f"that is down from {peak:.0%}, so the domains are partly aligned there, but some difference is left"
    elif accuracy >= 0.6 and accuracy - first >= _CLEAR_CHANGE:
        sense = f"that is up from {first:.0%}, so it is winning, and nothing shows that the domains are aligned there"
    elif accuracy >= 0.6:
        sense = "it has hardly fallen, so nothing shows that the domains have come closer there"
    elif accuracy >= 0.4:
        sense = "that is near chance, so either the domains look alike there or it has learned nothing"
    else:
        sense = "that is below chance, so the detector is misleading it and the two have not settled"
    reads = _READS.get(name, "what it reads")
    return f"From {reads}, it names the domain {accuracy:.0%} of the time at the end: {sense}."


def final_mean(series: Series) -> float:
    """The mean of the last fifth of a series. One logged value covers too few images."""
    values = list(series.values())
    return fmean(values[-_fifth(values) :])


def _running_means(series: Series) -> list[float]:
    """The mean of every stretch that is a fifth of the series long. The last one is `final_mean`."""
    values = list(series.values())
    return sliding_window_view(values, _fifth(values)).mean(axis=1).tolist()


def _fifth(values: list[float]) -> int:
    return max(len(values) // 5, 1)


def _accuracies(run: Run) -> dict[str, Series]:
    """Each discriminator's accuracy by step, under its alignment's name."""
    accuracies = {}
    for key, series in run.metrics.items():
        if key.startswith(_ACCURACY):
            accuracies[key.removeprefix(_ACCURACY)] = series
    return accuracies


def _detection_rates(samples: Sequence[ModelSamples]) -> Table:
    header = ["class"]
    rows: dict[str, list[str]] = {}
    for column, (named, source, target) in enumerate(samples, 1):
        header.append(named.name)
        in_source, in_target = _rates(source, named.model), _rates(target, named.model)
        for index, name in enumerate(named.model.class_names):
            row = rows.setdefault(name, [name] + [""] * len(samples))
            row[column] = f"{in_target[index]:.1f} ({in_source[index]:.1f})"
    title = (
        f"Detections an image as aqt predict would keep them, in {len(samples[0].target.detections)} target images "
        f"(and in {len(samples[0].source.detections)} source images)"
    )
    return Table(title, header, list(rows.values()))


def _rates(sample: DomainSample, model: AdaptiveDetector) -> list[float]:
    found = torch.cat([each.pred_classes[model.is_confident(each)] for each in sample.detections])
    return (found.bincount(minlength=len(model.class_names)) / len(sample.detections)).tolist()


def _add_teacher(section: Section, run: Run) -> None:
    def cell(key: str) -> str:
        if key not in run.metrics:
            return ""
        return f"{final_mean(run.metrics[key]):.2f}"

    columns = _BY_CLASS | {"threshold": "threshold"}
    rows = []
    for name in run.checkpoint["class_names"]:
        rows.append([name, *(cell(f"{key}/{name}") for key in columns)])
    title = f"The teacher of “{run.name}” at the end: boxes an image, and the score that a pseudo-label needs"
    section.tables.append(Table(title, ["class", *columns.values()], rows))
    counts = [Line(index, label, run.metrics.get(key, {})) for index, (key, label) in enumerate(_BY_CLASS.items(), 2)]
    note = "Confident detections are the teacher's that score 0.5 or more. A steep climb suggests false ones."
    section.add_chart(line_chart(f"Pseudo-labels, {run.name}", counts, "step", "boxes an image", note=note))
    agreement = run.metrics.get("agreement")
    if agreement:
        note = f"At the end, {final_mean(agreement):.0%} of the confident detections recur in the mirrored image."
        lines = [Line(4, "agreement", agreement)]
        section.add_chart(line_chart(f"Agreement, {run.name}", lines, "step", "share", share=True, note=note))
