"""Config overrides, from a dict or a flat list to the list that `get_config` takes."""

import json
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from aqt.config.keys import flatten
from aqt.runtime.errors import InputError

Overrides = Mapping[str, Any] | Sequence[Any] | None


def override_list(overrides: Overrides, config_file: str = "") -> list[Any]:
    """`[KEY, value, ...]` or, if `config_file` is a LazyConfig, `["key=value", ...]`. No key may have two values."""
    is_lazy = config_file.endswith(".py")
    if overrides is None:
        return []
    if isinstance(overrides, Mapping):
        values = flatten(overrides)
        if is_lazy:
            return [f"{key}={_lazy_value(key, value)}" for key, value in values.items()]
        return list(chain.from_iterable(values.items()))
    if isinstance(overrides, str | bytes) or not isinstance(overrides, Sequence):
        raise InputError(f"Overrides are a dict, or a list as on the command line, not {overrides!r:.80}.")
    if is_lazy:
        _check_given_once([str(override).partition("=")[::2] for override in overrides])
    else:
        _check_given_once(list(zip(overrides[::2], overrides[1::2], strict=False)))
    return list(overrides)


def _lazy_value(key: str, value: Any) -> str:
    """Hydra's grammar for overrides reads JSON's numbers, texts and lists."""
    try:
        return json.dumps(value, ensure_ascii=False, default=os.fspath)
    except TypeError:
        raise InputError(f"Overrides: {key} takes a number, a text or a list here, not {value!r:.80}.") from None


def _check_given_once(pairs: Sequence[tuple[Any, Any]]) -> None:
    first_values: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError(f"Overrides come in pairs, KEY VALUE, and {key!r:.80} is no key.")
        first = first_values.setdefault(key, value)
        if value != first:
            raise InputError(
                f"{key} is given twice, as {first} and as {value}. Give it once. "
                "A key that takes several values takes them as a list: \"['a', 'b']\"."
            )
