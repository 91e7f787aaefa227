"""The report's first screen: the verdict, the data, what was done, the thresholds, and pictures before and after."""

from collections import Counter
from pathlib import Path

from aqt.crosscheck.examples import is_alone
from aqt.crosscheck.verdict import CANNOT_TELL, Difference, Example, Verdict
from aqt.data.images.reading import read_image
from aqt.report.data import RunData
from aqt.report.runs import Run
from aqt.report.sections import Section, Table, noting_failure
from aqt.runtime.text_files import shortened
from aqt.visualization.differences import ONLY_AFTER, ONLY_BEFORE, SHARED, draw_differences
from aqt.visualization.figure import Figure, Panel


def summary(run: Run, data: RunData) -> Section:
    """The section for a run that has a verdict."""
    verdict = run.verdict
    assert verdict
    section = Section("Summary", findings=[comparison.sentence() for comparison in verdict.comparisons])
    if not verdict.comparisons:
        section.findings.append("There is no detector to compare it with. Add --baseline, with --resume.")
    with noting_failure(section, "The data is not described"):
        section.facts["Data"] = _data(run, data)
    section.facts["Done"] = _what_was_done(run, verdict)
    section.facts["Checked"] = _how_it_was_checked(run, verdict)
    section.tables.append(_by_class(verdict))
    with noting_failure(section, "No pictures are drawn"):
        targets = set(data.target_files()) if verdict.examples else set()
        for example in verdict.examples:
            if example.file in targets:  # The page is passed on, so it shows no other file that the verdict may name.
                section.figures.append(_figure(example, verdict.comparisons[0].rival, run.checkpoint["class_names"]))
    if section.figures:
        section.legend = {"only before": ONLY_BEFORE, "only after": ONLY_AFTER, "found by both": SHARED}
    return section


def _data(run: Run, data: RunData) -> str:
    sources = ", ".join(Path(name).name for name in run.settings.get("source") or [])
    targets = ", ".join(Path(name).name for name in run.settings.get("target") or [])
    return (
        f"{len(data.source_files())} labelled images ({shortened(sources)}), "
        f"and {len(data.target_files())} without labels ({shortened(targets)})."
    )


def _what_was_done(run: Run, verdict: Verdict) -> str:
    start = Path(run.settings.get("weights") or "random weights").name
    text = f"A detector was trained from {start} for {run.steps_done} steps"
    text += (
        ", partly on labelled images that were made to look like the others." if run.settings.get("restyle") else "."
    )
    if verdict.partner:
        text += f" Its boxes are fused with those of {verdict.partner}."
    return text


def _how_it_was_checked(run: Run, verdict: Verdict) -> str:
    text = f"On {verdict.held_out_source} labelled and {verdict.held_out_target} other images that it did not train on."
    if any(comparison.measured for comparison in verdict.comparisons):
        text += " The scores are from the validation set, which chose nothing."
    return f"{text} AP50 measures how well objects are found, from 0 to 100."


def _by_class(verdict: Verdict) -> Table:
    header = ["class", "threshold to deploy"]
    if verdict.partner:
        header.append(f"weight of {verdict.partner}")
    header += [f"against {comparison.rival}" for comparison in verdict.comparisons]
    rows = []
    for name, threshold in verdict.thresholds.items():
        row = [name, f"{threshold:.2f}"]
        if verdict.partner:
            row.append(f"{verdict.partner_shares.get(name, 0):.0%}")
        rows.append(row + [_cell(each.differences.by_class.get(name)) for each in verdict.comparisons])
    return Table("By class", header, rows)


def _cell(difference: Difference | None) -> str:
    if difference is None:
        return ""
    if difference.low is not None:
        return f"{difference.change:+.1f} ({difference.low:+.1f} to {difference.high:+.1f})"
    if difference.answer == CANNOT_TELL:
        return CANNOT_TELL
    return f"{difference.answer}, about {difference.change:+.0f}"


def _figure(example: Example, rival: str, class_names: list[str]) -> Figure:
    pixels, panels = read_image(example.file), []
    sides = (
        (f"Before: {rival}", example.before, example.after, ONLY_BEFORE),
        ("After", example.after, example.before, ONLY_AFTER),
    )
    for title, boxes, others, colour in sides:
        alone = is_alone(boxes, others)
        counts = Counter(class_names[int(box[4])] for box, is_new in zip(boxes, alone, strict=True) if is_new)
        own = ", ".join(f"{name} {count}" for name, count in counts.items()) or "none"
        panels.append(Panel(f"{title}. Only here: {own}", draw_differences(pixels, boxes, alone, colour)))
    return Figure(f"{Path(example.file).name}, one of the images where they differ most", panels)
