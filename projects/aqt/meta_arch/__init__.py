"""Joins a detector and its alignments behind Detectron2's model interface."""

from aqt.meta_arch.adaptive_detector import AdaptiveDetector
from aqt.meta_arch.supervision import StepTotals

__all__ = ["AdaptiveDetector", "StepTotals"]
