"""The interface through which a detector reads other projects' weights, and a helper that renames them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

StateDict = dict[str, Tensor]
# Pairs of a regular expression and its replacement, which are applied in order.
RenameRules = Sequence[tuple[str, str]]
# From a transformers model's config.json and weights to YAML keys and a state dict. See `register_detector`.
TransformersConverter = Callable[[dict[str, Any], StateDict], tuple[dict[str, Any], StateDict]]


def rename_key(key: str, rules: RenameRules) -> str:
    """Apply every rule to the key of a state dict, each to the result of the one before."""
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key
