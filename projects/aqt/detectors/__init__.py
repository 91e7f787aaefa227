"""Detection transformers. They know nothing of adaptation, and need torch alone."""

from aqt.detectors.deformable_detr import DeformableDETR
from aqt.detectors.detr import DETR

__all__ = ["DETR", "DeformableDETR"]
