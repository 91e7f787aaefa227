"""The project's checkpoint format, and importers for other layouts."""

from aqt.checkpoint.format import read_checkpoint, write_checkpoint
from aqt.checkpoint.weights import load_weights

__all__ = ["load_weights", "read_checkpoint", "write_checkpoint"]
