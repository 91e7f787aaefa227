"""Detection transformers. They know nothing of adaptation, and need torch alone."""

from aqt.detectors.deformable_detr import DeformableDETR

__all__ = ["DeformableDETR"]
