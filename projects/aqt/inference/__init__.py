"""Runs a trained detector on images and videos, and exports it to ONNX."""

from aqt.inference.predictor import Predictor

__all__ = ["Predictor"]
