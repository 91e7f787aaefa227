"""Operators with kernels of their own. Each is one function that picks its backend."""

from aqt.ops.attention.function import deformable_attention
from aqt.ops.convolution import conv2d
from aqt.ops.dropout import drop, drop_then_relu_
from aqt.ops.linear import linear

__all__ = ["conv2d", "deformable_attention", "drop", "drop_then_relu_", "linear"]
