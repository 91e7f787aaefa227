"""Checks the arguments of the public functions. A message names the flag, which is also the keyword.

The command line's help imports this module, so it must not import PyTorch.
"""

import math
import os
import re
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path

from aqt.runtime.errors import InputError

AnyPath = str | os.PathLike[str]
OneOrMorePaths = AnyPath | Sequence[AnyPath]

MODELS = ("dino", "detr", "small", "full")
METHODS = ("plus", "aqt")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def path_text(value: object, flag: str) -> str:
    """A path, or a name such as a hub model's, as text. A leading ~ becomes the home folder."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str) or not value or "\0" in value:
        raise InputError(f"{flag} takes a path, not {value!r:.80}.")
    return os.path.expanduser(value)  # noqa: PTH111 (A `Path` would rewrite a name, such as ./a/b to a/b.)


def optional_path_text(value: object, flag: str) -> str:
    """`path_text`, or "" for an argument that is None or empty."""
    if value is None or (isinstance(value, str) and not value):
        return ""
    return path_text(value, flag)


def checked_path(value: object, flag: str) -> Path:
    """An argument that must be a path."""
    return Path(path_text(value, flag))


def as_list(value: object) -> list:
    """The values of an argument that takes one value or several. None gives an empty list."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike):
        return list(value)
    return [value]


def path_texts(value: object, flag: str) -> list[str]:
    """One or more paths or names, as a list of texts."""
    values = as_list(value)
    if not values:
        raise InputError(f"{flag} needs at least one path.")
    return [path_text(each, flag) for each in values]


def whole_number(value: object, flag: str, minimum: int = 1) -> int:
    """An integer that is at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{flag} takes a whole number, not {value!r:.80}.")
    if int(value) < minimum:
        raise InputError(f"{flag} must be {minimum} or more, not {value}.")
    return int(value)


def duration(value: object, flag: str) -> float | None:
    """The seconds in a number, or in a text such as "90s", "5m" or "1.5h". None stays None."""
    if value is None:
        return None
    seconds = 0.0
    if isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        parts = re.fullmatch(r"(\d+\.?\d*) ?(s|m|min|h)", value.strip().lower())
        seconds = float(parts[1]) * _SECONDS[parts[2][0]] if parts else 0
    if not 0 < seconds < math.inf:
        raise InputError(f"{flag} takes a time with its unit, such as 90s, 5m or 2h, not {value!r:.80}.")
    return seconds


def score_threshold(value: object) -> float | None:
    """A score from 0 to 1, or None for the detector's own default."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"--threshold is a score from 0 to 1, not {value!r:.80}.")
    return float(value)


def choice(value: object, flag: str, allowed: Collection[str]) -> str:
    """One of the `allowed` words, or "" for an argument that is None or empty."""
    word = optional_text(value)
    if word and word not in allowed:
        raise InputError(f"{flag} is {value!r:.80}. Use one of: {', '.join(allowed)}.")
    return word


def optional_text(value: object) -> str:
    """An argument such as a `torch.device` as text, or "" for None."""
    if value is None:
        return ""
    return str(value)
