"""The runs behind docs/results.md. `benchmarks.accuracy` trains them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

# The small model's rows of one seed share these first steps, on plain source images.
SHARED_STEPS = 2500
QUERIES = ("space", "channel", "instance")


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    recipe: str
    settings: Mapping[str, Any]
    shifts: tuple[str, ...] = ("fog", "night")
    reads_target: bool = True
    oracle: bool = False
    shares_start: bool = True
    all_seeds: bool = False


def _small(name: str, title: str, recipe: str, settings: Any = (), steps: int = 700, **options: Any) -> Row:
    """`steps` more steps, with the rate a tenth for the last fifth of them. plus teaches in the last 2 in 7."""
    schedule = {
        "SOLVER.MAX_ITER": SHARED_STEPS + steps,
        "SOLVER.STEPS": [SHARED_STEPS + 0.8 * steps],
        "SOLVER.BURN_IN": SHARED_STEPS + (steps * 5 // 7 if recipe == "plus" else 0),
        "SOLVER.CHECKPOINT_PERIOD": 100,
        "INPUT.STRONG.START": SHARED_STEPS,
    }
    return Row(name, title, f"small/{recipe}.yaml", schedule | dict(settings), **options)


def _detr(name: str, title: str, recipe: str, settings: Any = (), **options: Any) -> Row:
    return Row(f"detr_{name}", title, f"detr/{recipe}.yaml", dict(settings), shares_start=False, **options)


def _queries(*kept: str) -> dict[str, float]:
    return {f"MODEL.ADAPTATION.{query.upper()}_WEIGHT": 0.1 * (query in kept) for query in QUERIES}


_NO_LABELS = _queries() | {"MODEL.TEACHER.LABEL_WEIGHT": 0}
_NO_TARGET = _NO_LABELS | {"INPUT.STRONG.RESTYLE": 0}
_AUGMENTED = "source only, with colour and averaging"
_ANY: dict[str, Any] = {"reads_target": False, "shifts": ("fog", "night", "day")}
_WITHOUT = {
    "restyling": {"INPUT.STRONG.RESTYLE": 0},
    "colour": {"INPUT.STRONG.COLOUR": 0},
    "masking": {"INPUT.STRONG.MASK": 0},
    "queries": _queries(),
    "pseudo-labels": {"MODEL.TEACHER.LABEL_WEIGHT": 0},
    "pseudo-labels and queries": _NO_LABELS,
    "doubtful boxes": {"MODEL.TEACHER.DOUBT_PRECISION": 0},
    "the ceiling": {"MODEL.TEACHER.MAX_LABELS": 100},
}

TABLES = {
    "small model": [
        _small("source_only", "source only", "source_only", all_seeds=True, **_ANY),
        _small("augmented", _AUGMENTED, "plus", _NO_TARGET, all_seeds=True, **_ANY),
        _small("aqt", "AQT", "aqt", all_seeds=True),
        _small("plus", "plus", "plus", all_seeds=True, shifts=("fog", "night", "day")),
        _small("oracle", "oracle", "source_only", all_seeds=True, oracle=True),
    ],
    "three times as many steps after the shared ones": [
        _small("long_source_only", "source only", "source_only", steps=2100, reads_target=False),
        _small("long_plus", "plus", "plus", {"TEST.EVAL_PERIOD": 200}, steps=2100),
    ],
    "plus without": [
        _small(f"without_{part.replace(' ', '_')}", part, "plus", settings) for part, settings in _WITHOUT.items()
    ],
    "AQT with only": [
        _small("_".join(kept), " and ".join(kept), "aqt", _queries(*kept), shifts=("fog",))
        for count in (1, 2)
        for kept in combinations(QUERIES, count)
    ],
    "COCO DETR": [
        _detr("source_only", "source only", "source_only", reads_target=False, all_seeds=True),
        _detr("augmented", _AUGMENTED, "plus", _NO_TARGET, reads_target=False, all_seeds=True),
        _detr("plus", "plus", "plus", all_seeds=True),
    ],
}
