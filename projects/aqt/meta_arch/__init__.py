"""Joins a detector, its loss and its adapters behind Detectron2's model interface."""

from aqt.meta_arch.adaptive_detector import AdaptiveDetector, StepTotals
from aqt.meta_arch.backbone import registered_backbone
from aqt.meta_arch.teacher import Teacher

__all__ = ["AdaptiveDetector", "StepTotals", "Teacher", "registered_backbone"]
