"""Joins a detector, its loss and its adapters behind Detectron2's model interface."""

from aqt.meta_arch.adaptive_detector import AdaptiveDetector, StepTotals
from aqt.meta_arch.backbone import registered_backbone

__all__ = ["AdaptiveDetector", "StepTotals", "registered_backbone"]
