"""What a checkpoint says of its model."""

from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig


def describe(tree: DictConfig) -> dict[str, Any]:
    """The classes, architecture and test-time preprocessing of a LazyConfig tree, in builtin types alone."""
    return {
        "class_names": list(tree.model.class_names),
        "architecture": _plain(tree.model),
        "preprocessing": _plain(tree.dataloader.test.mapper),
    }


def _plain(node: Any) -> Any:
    if node is None or type(node) in (bool, int, float, str):
        return node
    if isinstance(node, Mapping):
        return {str(key): _plain(value) for key, value in node.items()}
    if isinstance(node, Sequence):
        return [_plain(value) for value in node]
    return f"{node.__module__}.{node.__qualname__}" if hasattr(node, "__qualname__") else repr(node)
