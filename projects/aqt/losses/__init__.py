"""The detection loss. It needs torch and SciPy alone."""

from aqt.losses.set_loss import SetLoss, SoftmaxSetLoss
from aqt.losses.targets import Targets

__all__ = ["SetLoss", "SoftmaxSetLoss", "Targets"]
