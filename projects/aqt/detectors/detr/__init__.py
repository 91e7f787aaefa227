"""DETR (Carion et al., ECCV 2020)."""

from aqt.detectors.detr.loss import SoftmaxSetLoss
from aqt.detectors.detr.model import DETR

__all__ = ["DETR", "SoftmaxSetLoss"]
