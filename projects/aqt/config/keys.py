"""Reading and setting a config by dotted keys, so that no misspelt key or wrong type gets through."""

import ast
import difflib
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from detectron2.config import CfgNode

from aqt.config.defaults import default_config
from aqt.errors import InputError


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"A": {"B": 1}} to {"A.B": 1}."""
    flat = {}
    for name, value in node.items():
        key = f"{prefix}{name}"
        flat.update(flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value})
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`. Tuples become lists, which YAML can write."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        node = reduce(lambda parent, section: parent.setdefault(section, {}), sections, nested)
        node[name] = list(value) if isinstance(value, tuple) else value
    return nested


def unknown_key(key: str, known: Collection[str], origin: str) -> InputError:
    close = difflib.get_close_matches(key, known, n=1)
    return InputError(f"{origin}: there is no config key {key}." + (f" Did you mean {close[0]}?" if close else ""))


def set_keys(cfg: CfgNode, values: Mapping[str, Any], origin: str) -> None:
    """Set existing keys, each to a value of its type. `origin` says in errors where the values came from."""
    defaults = flatten(default_config())
    for key, value in values.items():
        if key not in defaults:
            raise unknown_key(key, defaults, origin)
        try:
            coerced = _coerce(value, defaults[key])
        except (TypeError, ValueError):
            raise InputError(f"{origin}: {key} takes a value like {defaults[key]!r}, not {value!r}.") from None
        *sections, name = key.split(".")
        reduce(getattr, sections, cfg)[name] = coerced


def _coerce(value: Any, like: Any) -> Any:
    if isinstance(like, str):
        if isinstance(value, list | tuple) or value is None:
            raise TypeError
        return "" if value in ("''", '""') else str(value)
    if isinstance(value, str):
        # The command line gives text, and so does YAML for `1e-4` and `(1, 2)`.
        with suppress(ValueError, SyntaxError):
            literal = ast.literal_eval({"true": "True", "false": "False"}.get(value, value or "()"))
            # A list that starts empty holds names, and a folder may be called 2024.
            value = literal if like != () or isinstance(literal, list | tuple | str) else value
    if isinstance(like, list | tuple):
        items = value if isinstance(value, list | tuple) else [value]
        if like and isinstance(like[0], int | float) and not all(isinstance(x, int | float) for x in items):
            raise TypeError
        return type(like)(map(str, items) if like == () else items)
    if like is None:
        return value
    if isinstance(like, bool) != isinstance(value, bool) or type(like)(value) != value:
        raise TypeError
    return type(like)(value)


def literal(text: str) -> str:
    """Escape a name or path for a LazyConfig tree, which would read `${...}` in it as a reference."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
