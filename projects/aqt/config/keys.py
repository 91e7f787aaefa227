"""Reading and setting a config by dotted keys, so that no misspelt key or wrong type gets through."""

import ast
import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import reduce
from numbers import Number
from typing import Any

from detectron2.config import CfgNode

from aqt.config.defaults import DETECTOR_NAME, declared_settings, default_config
from aqt.detectors import DETECTORS
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PATH_KEYS = ("OUTPUT_DIR", "MODEL.WEIGHTS")


def flatten(node: Mapping[str, Any]) -> dict[str, Any]:
    """{"A": {"B": 1}} to {"A.B": 1}."""
    return dict(_leaves(node))


def _leaves(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        key = f"{prefix}{name}"
        yield from _leaves(value, f"{key}.") if isinstance(value, Mapping) else [(key, value)]


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`. Tuples become lists, which YAML can write."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        node = reduce(lambda parent, section: parent.setdefault(section, {}), sections, nested)
        node[name] = list(value) if isinstance(value, tuple) else value
    return nested


def unknown_key(key: str, known: Collection[str], origin: str) -> InputError:
    """The error for a key that does not exist, with the closest of the `known` ones."""
    key = shortened(key)
    close = difflib.get_close_matches(key, known, n=1)
    return InputError(f"{origin}: there is no config key {key}." + (f" Did you mean {close[0]}?" if close else ""))


def set_keys(cfg: CfgNode, values: Mapping[str, Any], origin: str) -> None:
    """Set existing keys, dotted or nested, each to a value of its type. `origin` names the values in errors."""
    defaults = flatten(default_config())
    flat = list(_leaves(values))
    for key, name in flat:  # First, so that the other values win over the detector's defaults.
        if key == DETECTOR_NAME and isinstance(name, str):
            _take_defaults_of(name, cfg)
    for key, value in flat:
        if key not in defaults:
            if value is None and any(known.startswith(f"{key}.") for known in defaults):
                continue  # a section whose lines are all commented out
            raise unknown_key(key, defaults, origin)
        try:
            coerced = _coerce(value, defaults[key])
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{origin}: {key} takes a value like {defaults[key]!r}, not {value!r:.80}.") from None
        # Names and paths are escaped by `literal`. Elsewhere, OmegaConf would fill in environment variables.
        if key not in _PATH_KEYS and defaults[key] != () and any(mark in str(coerced) for mark in ("${", "???")):
            raise InputError(f"{origin}: {key} is {value!r:.80}, but a YAML recipe has no references or blanks.")
        _set(cfg, key, coerced)


def _set(cfg: CfgNode, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    reduce(getattr, sections, cfg)[name] = value


def _take_defaults_of(detector: str, cfg: CfgNode) -> None:
    """Detectors share keys, such as WIDTH. One that nobody has changed takes the default of the chosen detector."""
    present_detector = cfg.MODEL.DETECTOR.NAME
    if detector not in DETECTORS or present_detector not in DETECTORS:  # Building the model reports it.
        return
    values, present = flatten(cfg), declared_settings(present_detector)
    for key, setting in declared_settings(detector).items():
        if values.get(key, present[key].default) == present[key].default:
            _set(cfg, key, copy(setting.default))


def _coerce(value: Any, like: Any) -> Any:
    if isinstance(like, str):
        return "" if value in ("''", '""') else _text(value)
    if isinstance(value, str):
        # A list that starts empty holds names, and a folder may be called 2024.
        parsed = _parsed(value)
        value = parsed if like != () or isinstance(parsed, list | tuple | str) else value
    if isinstance(like, list | tuple):
        items = value if isinstance(value, list | tuple) else [value]
        are_names = like == () or (like and isinstance(like[0], str))
        return type(like)(_text(item) if are_names else _item(item, like) for item in items)
    if like is None:
        return _item(value, ())
    if isinstance(like, bool) != isinstance(value, bool) or type(like)(value) != value:
        raise TypeError
    return type(like)(value)


def _text(value: Any) -> str:
    if not isinstance(value, str | Number | os.PathLike):
        raise TypeError
    text = str(value)
    os.fsencode(text)  # half of a surrogate pair cannot be written
    if "\0" in text:
        raise ValueError
    return text


def _item(value: Any, like: Sequence[Any]) -> Any:
    """An entry of the list `like`. Never a map, whose `_target_` Detectron2's `instantiate` could call."""
    value = _parsed(value) if isinstance(value, str) else value
    if like and isinstance(like[0], int | float):
        if not isinstance(value, int | float):
            raise TypeError
        return value
    if isinstance(value, list | tuple):
        return type(value)(_item(item, ()) for item in value)
    return value if value is None or isinstance(value, int | float) else _text(value)


def _parsed(text: str) -> Any:
    """What the text spells in Python, such as `1e-4` or `(1, 2)`, or else the text."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    # The last two are the parser's answers to deep nesting.
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text or "()")
    return text


def literal(text: str) -> str:
    """Escape a name or path for a LazyConfig tree, which would read `${...}` in it as a reference."""
    if text == "???":
        raise InputError("A class or path is called ???, which a config takes for a missing value. Rename it.")
    return re.sub(r"(\\*)(\$\{)?", lambda match: f"{match[1] * 2}\\${{" if match[2] else match[0], text)
