"""The rows of docs/results.md. `benchmarks.accuracy` trains them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

SHARED_STEPS = 2500
QUERIES = ("space", "channel", "instance")


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    recipe: str
    settings: Mapping[str, Any]
    start: "Row | None" = None  # whose last checkpoint it goes on from
    shifts: tuple[str, ...] = ("fog", "night")  # on which it is scored
    reads_target: bool = True
    oracle: bool = False
    all_seeds: bool = False


# All of the small model's runs, of every seed, share these first steps on plain source images.
START = Row(
    "start", "", "small/source_only.yaml", {"SOLVER.MAX_ITER": SHARED_STEPS, "SOLVER.STEPS": []}, None, (), False
)


def _small(name: str, title: str, recipe: str, settings: Any = (), steps: int = 700, **options: Any) -> Row:
    """`steps` more steps, with the rate a tenth for the last fifth of them."""
    schedule = {"SOLVER.MAX_ITER": SHARED_STEPS + steps, "SOLVER.STEPS": [SHARED_STEPS + 0.8 * steps]}
    return Row(name, title, f"small/{recipe}.yaml", schedule | dict(settings), START, **options)


def _plus(name: str, title: str, settings: Any = (), steps: int = 700, burn_in: str = "", **options: Any) -> Row:
    """It teaches in the last 2 in 7 of `steps`. Rows that differ only from then on name the same `burn_in`."""
    teaching_starts = SHARED_STEPS + steps * 5 // 7
    phases = {"INPUT.STRONG.START": SHARED_STEPS, "SOLVER.BURN_IN": teaching_starts}
    row = _small(name, title, "plus", phases | dict(settings), steps, **options)
    if not burn_in:
        return row
    until_then = phases | {"SOLVER.MAX_ITER": teaching_starts, "SOLVER.STEPS": []}
    until_then |= _queries() | {"MODEL.TEACHER.LABEL_WEIGHT": 0, "MODEL.TEACHER.AVERAGE_SPAN": 0}  # They start later.
    return replace(row, start=Row(burn_in, "", row.recipe, until_then, START, shifts=()))


def _changed(title: str, settings: Any, burn_in: str = "") -> Row:
    """An ablation of plus, at night, where most is left to gain."""
    return _plus(title.replace(" ", "_"), title, settings, burn_in=burn_in, shifts=("night",))


def _detr(name: str, title: str, recipe: str, settings: Any = (), **options: Any) -> Row:
    return Row(f"detr_{name}", title, f"detr/{recipe}.yaml", dict(settings), **options)


def _queries(*kept: str) -> dict[str, float]:
    return {f"MODEL.ADAPTATION.{query.upper()}_WEIGHT": 0.1 * (query in kept) for query in QUERIES}


_NO_LABELS = {"MODEL.TEACHER.LABEL_WEIGHT": 0}
_NO_TARGET = _NO_LABELS | _queries() | {"INPUT.STRONG.RESTYLE": 0}
_AUGMENTED = "source only, with colour and averaging"
_ANY: dict[str, Any] = {"reads_target": False, "shifts": ("fog", "night", "day")}
_DETR_LONG = {"SOLVER.MAX_ITER": 900}
_LATE_CHANGES: dict[str, dict[str, Any]] = {
    "without pseudo-labels": _NO_LABELS,
    "without masking": {"INPUT.STRONG.MASK": 0},
    "without doubtful boxes": {"MODEL.TEACHER.DOUBT_PRECISION": 0},
    "without the cap": {"MODEL.TEACHER.MAX_LABELS": 100},
    "without averaging": {"MODEL.TEACHER.AVERAGE_SPAN": 0.001},  # The teacher is then the student.
    "without queries": _queries(),
    "with strong queries": _queries(*QUERIES),
}
# Self-training goes wrong most easily when it starts early. The guard is off, so that a collapse shows in the score.
_EARLY: dict[str, Any] = {"SOLVER.BURN_IN": SHARED_STEPS, "MODEL.TEACHER.STOP_ON_COLLAPSE": False}
_LOOSE = _EARLY | {"MODEL.TEACHER.PRECISION": 0.8}  # as for the COCO DETR
_SAFEGUARDS = ("without the cap", "without doubtful boxes", "without averaging")

LONG_PLUS = _plus("long_plus", "plus", {"TEST.EVAL_PERIOD": 100}, steps=2100, burn_in="long_restyled")
TABLES = {
    "small model": [
        _small("source_only", "source only", "source_only", all_seeds=True, **_ANY),
        _plus("augmented", _AUGMENTED, _NO_TARGET, all_seeds=True, **_ANY),
        _small("aqt", "AQT", "aqt", {"SOLVER.BURN_IN": 0}, all_seeds=True),
        _plus("plus", "plus", burn_in="restyled", all_seeds=True, shifts=("fog", "night", "day")),
        _small("oracle", "oracle", "source_only", all_seeds=True, oracle=True),
    ],
    "three times as many steps after the shared ones": [
        _small("long_source_only", "source only", "source_only", steps=2100, reads_target=False),
        LONG_PLUS,
    ],
    "plus": [
        _changed("without restyling", {"INPUT.STRONG.RESTYLE": 0}),
        _changed("without colour", {"INPUT.STRONG.COLOUR": 0}),
        *(_changed(title, change, burn_in="restyled") for title, change in _LATE_CHANGES.items()),
    ],
    "plus, self-training in all 700 steps": [
        _changed("early", _EARLY),
        *(_changed(f"early {title}", _EARLY | _LATE_CHANGES[title]) for title in _SAFEGUARDS),
        _changed("loose", _LOOSE),
        _changed("loose without the cap", _LOOSE | _LATE_CHANGES["without the cap"]),
    ],
    "AQT with only": [
        _small("_".join(kept), " and ".join(kept), "aqt", _queries(*kept) | {"SOLVER.BURN_IN": 0}, shifts=("fog",))
        for count in (1, 2)
        for kept in combinations(QUERIES, count)
    ],
    "COCO DETR": [
        _detr("source_only", "source only", "source_only", all_seeds=True, **_ANY),
        _detr("augmented", _AUGMENTED, "plus", _NO_TARGET, reads_target=False),
        _detr("plus", "plus", "plus", all_seeds=True, shifts=("fog", "night", "day")),
        _detr("oracle", "oracle", "source_only", oracle=True, shifts=("night",)),
    ],
    "COCO DETR, three times as long": [
        _detr("long_source_only", "source only", "source_only", _DETR_LONG, reads_target=False, shifts=("night",)),
        _detr("long_plus", "plus", "plus", _DETR_LONG, shifts=("night",)),
    ],
}
