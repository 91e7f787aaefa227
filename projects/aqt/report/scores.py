"""The report's section on what adaptation gained, by the scores that the runs saved."""

from collections.abc import Sequence
from itertools import chain

from aqt.data.labelled import class_key
from aqt.engine.saving import FINAL
from aqt.report.runs import Run, Scores, TestSet
from aqt.report.sections import Section, Table

NOISE = 1.0  # AP50 points that are too few to call a change
# What two runs must have in common for the change to be adaptation's.
_SHARED_SETTINGS = {"source": "training labels", "steps": "numbers of steps", "weights": "initial weights"}


def find_baseline(run: Run, runs: Sequence[Run]) -> Run | None:
    """The source-only run to compare `run` with. One with other labels, such as an oracle, comes last."""
    candidates = [other for other in runs if not other.adapts]
    return min(candidates, key=lambda other: other.settings.get("source") != run.settings.get("source"), default=None)


def test_sets(runs: Sequence[Run]) -> list[TestSet]:
    """Every set on which a run was scored, once each. Those of the adapted runs come first."""
    return list(dict.fromkeys(chain.from_iterable(run.scores for run in reversed(runs))))


def scores(runs: Sequence[Run]) -> Section:
    """The section that compares each adapted run's AP50 with its baseline's, and warns of unfair comparisons."""
    section = Section("Scores")
    for run in runs:
        section.warnings += _warnings(run, runs)
    for test_set in test_sets(runs):
        scored = [run for run in runs if test_set in run.scores]
        pairs = []
        for run in scored:
            base = find_baseline(run, scored)
            if run.adapts and base:
                pairs.append((base, run))
                section.findings.append(_comparison(test_set, base, run, named=len(scored) > 2))
        section.tables.append(_table(test_set, scored, pairs))
    if runs[-1].verdict and len(runs) <= 2:  # The summary has the findings, and with their intervals.
        section.findings.clear()
    elif section.findings:
        section.paragraphs.append("Each score is of one run. Another seed can move it by a few points.")
    elif not any(run.adapts for run in runs):
        section.findings.append("No run here adapts to a target.")
    elif any(run.adapts and run.scores for run in runs):
        section.findings.append("No source-only run was scored on the same images, so the gain is not measured.")
    else:
        section.findings.append(
            "With no adapted model scored on target labels, whether adaptation helped is not measured."
        )
        section.paragraphs.append("The label-free signals below, and the pictures, are all the evidence there is.")
    if section.tables:
        section.paragraphs.append("AP50 is the average precision at IoU 0.5, in percent.")
    return section


def _warnings(run: Run, runs: Sequence[Run]) -> list[str]:
    warnings = [f"Left out: {problem}." for problem in run.problems]
    stopped, base = run.checkpoint.get("stopped"), find_baseline(run, runs)
    if stopped:
        warnings.append(f"The run “{run.name}” was stopped early. {stopped}")
    elif run.checkpoint_file.name != FINAL:
        warnings.append(f"The run “{run.name}” is not finished. Its pictures are of step {run.steps_done}.")
    if run.adapts and base:
        for key, difference in _SHARED_SETTINGS.items():
            if key in base.settings and key in run.settings and str(base.settings[key]) != str(run.settings[key]):
                warnings.append(f"“{base.name}” and “{run.name}” have different {difference}.")
    return warnings


def _comparison(test_set: TestSet, base: Run, run: Run, named: bool) -> str:
    before, after = base.scores[test_set], run.scores[test_set]
    if not _same_classes(before, after):
        return f"On {test_set.title}, “{base.name}” and “{run.name}” score different classes: compare them by class."
    change = round(after.mean, 1) - round(before.mean, 1)
    verb = "hardly moved"
    if change >= NOISE:
        verb = "raised"
    elif change <= -NOISE:
        verb = "lowered"
    subject = f"“{run.name}”, against “{base.name}”," if named else "adaptation"
    return f"On {test_set.title}, {subject} {verb} AP50, from {before.mean:.1f} to {after.mean:.1f} ({change:+.1f})."


def _same_classes(one: Scores, other: Scores) -> bool:
    return set(map(class_key, one.by_class)) == set(map(class_key, other.by_class))


def _table(test_set: TestSet, runs: Sequence[Run], pairs: Sequence[tuple[Run, Run]]) -> Table:
    """A row for the mean and for each class, with a column for each run and one for the change in each pair."""
    header = ["class", "boxes"]
    box_counts: dict[str, int] = {}
    for run in runs:
        header.append(run.name)
        box_counts |= run.scores[test_set].boxes
    for _, run in pairs:
        header.append("change" if len(pairs) == 1 else f"change, {run.name}")

    def cells(class_name: str | None) -> list[str]:
        row = []
        for run in runs:
            score = _shown_score(run.scores[test_set], class_name)
            row.append("" if score is None else f"{score:.1f}")
        for base, run in pairs:
            row.append(_change(base.scores[test_set], run.scores[test_set], class_name))
        return row

    rows = [["mean", "", *cells(None)]]
    for name, count in box_counts.items():
        rows.append([name, str(count), *cells(name)])
    return Table(f"AP50 on {test_set.title}, {runs[0].scores[test_set].images} images", header, rows)


def _shown_score(scores: Scores, class_name: str | None) -> float | None:
    """A class's AP50, or the mean for None. It is rounded, so that the changes shown add up."""
    if class_name is None:
        return round(scores.mean, 1)
    if class_name in scores.by_class:
        return round(scores.by_class[class_name], 1)
    return None


def _change(base: Scores, adapted: Scores, class_name: str | None) -> str:
    before, after = _shown_score(base, class_name), _shown_score(adapted, class_name)
    is_comparable = class_name is not None or _same_classes(base, adapted)
    if before is None or after is None or not is_comparable:
        return ""
    return f"{after - before:+.1f}"
