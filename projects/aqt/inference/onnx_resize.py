"""The test-time resize as an ONNX graph.

It is written by hand: PyTorch's exporter has neither an antialiased resize of bytes nor double precision for sizes.
"""

import onnx
import onnx.parser
from detectron2.data import transforms as T
from PIL.Image import Resampling

from aqt.data.augmentation import Mapper
from aqt.errors import InputError

OPSET = 18  # the first with antialiasing

# Sizes take the steps of Detectron2's `ResizeShortestEdge`, so that they round the same way.
# `exclude_outside` weighs the pixels at the border as Pillow does.
_RESIZE = """
    short = Constant <value = double {{{short_side}}}> ()
    limit = Constant <value = double {{{max_long_side}}}> ()
    half = Constant <value = double {{0.5}}> ()
    one = Constant <value = double {{1}}> ()
    sides = Cast <to = 11> (size)
    shortest = ReduceMin (sides)
    scale = Div (short, shortest)
    scaled = Mul (sides, scale)
    is_short = Equal (sides, shortest)
    wanted = Where (is_short, short, scaled)
    longest = ReduceMax (wanted)
    room = Div (limit, longest)
    shrink = Min (room, one)
    limited = Mul (wanted, shrink)
    raised = Add (limited, half)
    positive = Max (raised, one)
    new_size = Cast <to = 7> (positive)
    leading = Shape <end = 2> (planes)
    new_shape = Concat <axis = 0> (leading, new_size)
    resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (planes, "", "", new_shape)
"""
_GRAPH = """
<ir_version: 10, opset_import: ["": {opset}]>
resize (uint8[batch, height, width, 3] images) => (uint8[batch, 3, rows, columns] resized, int64[2] size) {{
    size = Shape <start = 1, end = 3> (images)
    planes = Transpose <perm = [0, 3, 1, 2]> (images)
    {resize}
}}
"""


def resize_graph(mapper: Mapper) -> onnx.ModelProto:
    """From `images` uint8 [B, H, W, 3] to `resized` uint8 [B, 3, h, w], and `size`, which is (H, W)."""
    match mapper.augmentations.augs:
        case [] | [T.ResizeShortestEdge(short_edge_length=[0])]:
            resize = "resized = Identity (planes)"
        case [T.ResizeShortestEdge(short_edge_length=sides, interp=Resampling.BILINEAR) as step] if (
            len(set(sides)) == 1
        ):
            resize = _RESIZE.format(short_side=sides[0], max_long_side=min(step.max_size, 2**62))
        case steps:
            raise InputError(f"Only one resize to a fixed short side can be exported, but the checkpoint has {steps}.")
    return onnx.parser.parse_model(_GRAPH.format(opset=OPSET, resize=resize))
