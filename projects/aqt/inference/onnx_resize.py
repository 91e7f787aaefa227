"""The test-time resize as an ONNX graph that gives the same bytes as Pillow.

ONNX's own `Resize` is a grey level off in a few pixels, which is enough to change a two-stage detector's queries.
The graph is written by hand, since sizes that depend on rounding cannot be traced.
In `Cast`, type 2 is uint8, 6 is int32, 7 is int64 and 11 is double.
"""

import onnx
import onnx.inliner
import onnx.parser
from detectron2.data import transforms as T
from PIL.Image import Resampling

from aqt.data.augmentation import Mapper
from aqt.errors import InputError

OPSET = 18

# (H, W) to (h, w), by the steps of Detectron2's `ResizeShortestEdge`, so that they round the same way.
_NEW_SIZE = """
new_size (size, short, limit) => (result) {
    half = Constant <value = double {0.5}> ()
    one = Constant <value = double {1}> ()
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
    result = Cast <to = 7> (positive)
}"""

# Pillow's triangle filter for `length` pixels from `old_length`: each one's sources and weights, [length, taps].
_FILTER = """
filter (old_length, length) => (sources, weights) {
    zero = Constant <value = double {0}> ()
    half = Constant <value = double {0.5}> ()
    one = Constant <value = double {1}> ()
    last_axis = Constant <value_ints = [1]> ()
    old = Cast <to = 11> (old_length)
    new = Cast <to = 11> (length)
    scale = Div (old, new)
    radius = Max (scale, one)
    middles = Range (half, new, one)
    column = Unsqueeze (middles, last_axis)
    centres = Mul (column, scale)
    edges = Sub (centres, radius)
    raised = Add (edges, half)
    starts = Max (raised, zero)
    firsts = Cast <to = 7> (starts)
    diameter = Add (radius, radius)
    steps = Range (zero, diameter, one)
    taps = Cast <to = 7> (steps)
    whole = Add (firsts, taps)
    inside = Less (whole, old_length)
    sources = Mod (whole, old_length)

    corners = Cast <to = 11> (whole)
    positions = Add (corners, half)
    offsets = Sub (positions, centres)
    relative = Div (offsets, radius)
    distances = Abs (relative)
    slopes = Sub (one, distances)
    triangle = Max (slopes, zero)
    cut = Where (inside, triangle, zero)
    totals = ReduceSum (cut, last_axis)
    weights = Div (cut, totals)
}"""

# uint8 [old_length, ...] to [length, ...], with Pillow's 22 bits after the point.
_RESAMPLE = """
resample (pixels, length) => (result) {
    half = Constant <value = double {0.5}> ()
    unit = Constant <value = double {4194304}> ()
    whole_half = Constant <value = int32 {2097152}> ()
    whole_unit = Constant <value = int32 {4194304}> ()
    middle_axis = Constant <value_ints = [1]> ()
    first = Shape <end = 1> (pixels)
    old_length = Squeeze (first)
    new_length = Squeeze (length)
    sources, weights = aqt.filter (old_length, new_length)
    scaled = Mul (weights, unit)
    raised = Add (scaled, half)
    fixed = Cast <to = 6> (raised)
    rows = Unsqueeze (fixed, middle_axis)

    lines = Flatten (pixels)
    gathered = Gather (lines, sources)
    values = Cast <to = 6> (gathered)
    sums = MatMul (rows, values)
    rounded = Add (sums, whole_half)
    levels = Div (rounded, whole_unit)
    bytes = Cast <to = 2> (levels)
    others = Shape <start = 1> (pixels)
    shape = Concat <axis = 0> (length, others)
    result = Reshape (bytes, shape)
}"""

# Pillow resizes across, rounds, and then resizes down.
_RESIZE = """
    short = Constant <value = double {{{short_side}}}> ()
    limit = Constant <value = double {{{max_long_side}}}> ()
    new_size = aqt.new_size (size, short, limit)
    new_height, new_width = Split <num_outputs = 2> (new_size)
    columns_first = Transpose <perm = [2, 0, 1, 3]> (images)
    across = aqt.resample (columns_first, new_width)
    rows_first = Transpose <perm = [2, 1, 0, 3]> (across)
    down = aqt.resample (rows_first, new_height)
    resized = Transpose <perm = [1, 3, 0, 2]> (down)
"""
_GRAPH = """
<ir_version: 10, {imports}>
resize (uint8[batch, height, width, 3] images) => (uint8[batch, 3, rows, columns] resized, int64[2] size) {{
    size = Shape <start = 1, end = 3> (images)
    {resize}
}}
"""


def resize_graph(mapper: Mapper) -> onnx.ModelProto:
    """From `images` uint8 [B, H, W, 3] to `resized` uint8 [B, 3, h, w], and `size`, which is (H, W)."""
    match mapper.augmentations.augs:
        case [] | [T.ResizeShortestEdge(short_edge_length=[0])]:
            resize = "resized = Transpose <perm = [0, 3, 1, 2]> (images)"
        case [T.ResizeShortestEdge(short_edge_length=sides, interp=Resampling.BILINEAR) as step] if (
            len(set(sides)) == 1
        ):
            resize = _RESIZE.format(short_side=sides[0], max_long_side=min(step.max_size, 2**62))
        case steps:
            raise InputError(f"Only one resize to a fixed short side can be exported, but the checkpoint has {steps}.")
    imports = f'opset_import: ["": {OPSET}, "aqt": 1]'
    functions = "".join(f'\n<domain: "aqt", {imports}>{function}' for function in (_NEW_SIZE, _FILTER, _RESAMPLE))
    text = _GRAPH.format(imports=imports, resize=resize) + functions
    graph = onnx.inliner.inline_local_functions(onnx.parser.parse_model(text))
    del graph.opset_import[1:]  # Standard operators alone are left.
    return graph
