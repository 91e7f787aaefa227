"""Using a trained detector."""

from aqt.inference.predictor import Predictor

__all__ = ["Predictor"]
