"""Deformable DETR (Zhu et al., ICLR 2021), the detector of the AQT paper."""

from aqt.detectors.deformable_detr.loss import SetLoss
from aqt.detectors.deformable_detr.model import DeformableDETR

__all__ = ["DeformableDETR", "SetLoss"]
