"""What adaptation bought, by the scores that the runs saved."""

from collections.abc import Sequence

from aqt.data.labelled import class_key
from aqt.engine.saving import FINAL
from aqt.report.runs import Run, Scores, TestSet
from aqt.report.sections import Section, Table

NOISE = 1.0  # AP50 points that are too few to call a change
# What two runs must have in common for the change to be adaptation's.
_SHARED_SETTINGS = {"source": "training labels", "steps": "numbers of steps", "weights": "initial weights"}


def baseline_of(run: Run, runs: Sequence[Run]) -> Run | None:
    """The source-only run to hold `run` against. One with other labels, such as an oracle, comes last."""
    candidates = [other for other in runs if not other.adapts]
    return min(candidates, key=lambda other: other.settings.get("source") != run.settings.get("source"), default=None)


def test_sets(runs: Sequence[Run]) -> list[TestSet]:
    """The adapted runs' sets first."""
    return list(dict.fromkeys(test_set for run in reversed(runs) for test_set in run.scores))


def verdict(runs: Sequence[Run]) -> Section:
    section = Section("Verdict", warnings=[warning for run in runs for warning in _warnings(run, runs)])
    for test_set in test_sets(runs):
        scored = [run for run in runs if test_set in run.scores]
        pairs = [(base, run) for run in scored if run.adapts and (base := baseline_of(run, scored))]
        section.findings += [_comparison(test_set, *pair, named=len(scored) > 2) for pair in pairs]
        section.tables.append(_table(test_set, scored, pairs))
    if section.findings:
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
    if stopped := run.checkpoint.get("stopped"):
        warnings.append(f"The run “{run.name}” was stopped early. {stopped}")
    elif run.checkpoint_file.name != FINAL:
        warnings.append(f"The run “{run.name}” is not finished. Its pictures are of step {run.steps_done}.")
    if run.adapts and (base := baseline_of(run, runs)):
        for key, difference in _SHARED_SETTINGS.items():
            if len({str(each.settings[key]) for each in (base, run) if key in each.settings}) > 1:
                warnings.append(f"“{base.name}” and “{run.name}” have different {difference}.")
    return warnings


def _comparison(test_set: TestSet, base: Run, run: Run, named: bool) -> str:
    before, after = base.scores[test_set], run.scores[test_set]
    if not _same_classes(before, after):
        return f"On {test_set.title}, “{base.name}” and “{run.name}” score different classes: compare them by class."
    change = round(after.mean, 1) - round(before.mean, 1)
    verb = "hardly moved" if abs(change) < NOISE else "raised" if change > 0 else "lowered"
    subject = f"“{run.name}”, against “{base.name}”," if named else "adaptation"
    return f"On {test_set.title}, {subject} {verb} AP50, from {before.mean:.1f} to {after.mean:.1f} ({change:+.1f})."


def _same_classes(one: Scores, other: Scores) -> bool:
    return set(map(class_key, one.by_class)) == set(map(class_key, other.by_class))


def _table(test_set: TestSet, runs: Sequence[Run], pairs: Sequence[tuple[Run, Run]]) -> Table:
    def score(run: Run, name: str | None) -> float | None:
        scores = run.scores[test_set]
        value = scores.mean if name is None else scores.by_class.get(name)
        return None if value is None else round(value, 1)  # so that the changes shown add up

    def cells(name: str | None) -> list[str]:
        changes = []
        for base, run in pairs:
            before, after = score(base, name), score(run, name)
            comparable = name is not None or _same_classes(base.scores[test_set], run.scores[test_set])
            changes.append(f"{after - before:+.1f}" if comparable and before is not None and after is not None else "")
        return [*("" if (value := score(run, name)) is None else f"{value:.1f}" for run in runs), *changes]

    boxes = {name: count for run in runs for name, count in run.scores[test_set].boxes.items()}
    changes = ["change" if len(pairs) == 1 else f"change, {run.name}" for _, run in pairs]
    return Table(
        f"AP50 on {test_set.title}, {runs[0].scores[test_set].images} images",
        ["class", "boxes", *(run.name for run in runs), *changes],
        [["mean", "", *cells(None)], *([name, str(count), *cells(name)] for name, count in boxes.items())],
    )
