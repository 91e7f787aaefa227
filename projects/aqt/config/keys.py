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

from aqt.config.defaults import DETECTOR_NAME, declared_settings, default_config, detector_settings
from aqt.detectors import DETECTORS
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PATH_KEYS = ("OUTPUT_DIR", "MODEL.WEIGHTS", "FEATURE_CACHE.DIR")


def flatten(node: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten nested sections into dotted keys, so that {"A": {"B": 1}} becomes {"A.B": 1}."""
    return dict(_leaves(node))


def _leaves(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{key}.")
        else:
            yield key, value


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested sections. Tuples become lists, which YAML can write."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        node = nested
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = list(value) if isinstance(value, tuple) else value
    return nested


def unknown_key(key: str, known: Collection[str], origin: str) -> InputError:
    """The error for a key that does not exist, with the closest of the `known` ones."""
    key = shortened(key)
    close = difflib.get_close_matches(key, known, n=1)
    message = f"{origin}: there is no config key {key}."
    if close:
        message += f" Did you mean {close[0]}?"
    return InputError(message)


def set_keys(cfg: CfgNode, values: Mapping[str, Any], origin: str) -> None:
    """Set existing keys, dotted or nested, each to a value of its type. `origin` names the values in errors."""
    flat = list(_leaves(values))
    for key, name in flat:  # First, so that the other values win over the detector's defaults.
        if key == DETECTOR_NAME and isinstance(name, str):
            _take_defaults_of(name, cfg, origin)
    defaults = flatten(default_config())
    if cfg.MODEL.DETECTOR.NAME in DETECTORS:  # Detectors that share a key may give it different types.
        defaults |= {key: setting.default for key, setting in detector_settings(cfg.MODEL.DETECTOR.NAME).items()}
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
        is_escaped_later = key in _PATH_KEYS or defaults[key] == ()
        if not is_escaped_later and ("${" in str(coerced) or "???" in str(coerced)):
            raise InputError(f"{origin}: {key} is {value!r:.80}, but a YAML recipe has no references or blanks.")
        _set(cfg, key, coerced)


def _set(cfg: CfgNode, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    reduce(getattr, sections, cfg)[name] = value


def _take_defaults_of(detector: str, cfg: CfgNode, origin: str) -> None:
    """Switch `cfg` to another detector. A key that nobody has changed, such as WIDTH, takes that one's default."""
    if detector not in DETECTORS:
        raise InputError(
            f"{origin}: {DETECTOR_NAME} is {shortened(detector)!r}. Use one of: {', '.join(DETECTORS)}. "
            "For a detector of your own, first import the module that registers it."
        )
    values, present = flatten(cfg), declared_settings(cfg.MODEL.DETECTOR.NAME)
    for key, setting in declared_settings(detector).items():
        if values.get(key, present[key].default) == present[key].default:
            _set(cfg, key, copy(setting.default))
    _set(cfg, DETECTOR_NAME, detector)


def _coerce(value: Any, like: Any) -> Any:
    """Convert `value` to the type of the default `like`. Raises TypeError or ValueError if it does not fit."""
    if isinstance(like, str):
        return "" if value in ("''", '""') else _text(value)
    if isinstance(value, str):
        # A list that starts empty holds names, and a folder may be called 2024.
        parsed = _parsed(value)
        if like != () or isinstance(parsed, list | tuple | str):
            value = parsed
    if isinstance(like, list | tuple):
        if not isinstance(value, list | tuple):
            value = [value]
        holds_names = like == () or (like and isinstance(like[0], str))
        if holds_names:
            return type(like)(map(_text, value))
        return type(like)(_item(item, like) for item in value)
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
    """Convert an entry of the list `like`. A map is refused, since Detectron2 could call its `_target_`."""
    if isinstance(value, str):
        value = _parsed(value)
    if like and isinstance(like[0], int | float):
        if not isinstance(value, int | float):
            raise TypeError
        return value
    if isinstance(value, list | tuple):
        return type(value)(_item(item, ()) for item in value)
    if value is None or isinstance(value, int | float):
        return value
    return _text(value)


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
    # OmegaConf escapes `${` with a backslash, so the backslashes that are there already must be doubled.
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", text)
