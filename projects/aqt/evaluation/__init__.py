"""Scoring detections by AP at IoU 0.5."""

from aqt.evaluation.evaluator import AP50Evaluator

__all__ = ["AP50Evaluator"]
