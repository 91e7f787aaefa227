"""The project's checkpoint format, and importers for other layouts."""

from aqt.checkpoint.format import Checkpointer, read_checkpoint
from aqt.checkpoint.weights import load_weights

__all__ = ["Checkpointer", "load_weights", "read_checkpoint"]
