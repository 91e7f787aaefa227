"""Methods: what a training run does beyond learning from labels. Each is one object, which the trainer calls."""

from aqt.methods.aqt import AQT
from aqt.methods.base import Method, SourceOnly
from aqt.methods.plus import Plus
from aqt.methods.self_training import SelfTraining

__all__ = ["AQT", "Method", "Plus", "SelfTraining", "SourceOnly"]
