"""The test-time resize as an ONNX graph that gives the same bytes as Pillow.

ONNX's own `Resize` is a grey level off in a few pixels, which is enough to change a two-stage detector's queries.
The graph is written by hand, since sizes that depend on rounding cannot be traced.
In `Cast`, type 2 is uint8, 6 is int32, 7 is int64 and 11 is double.
"""

import onnx
import onnx.compose
import onnx.inliner
import onnx.parser
from detectron2.data import transforms as T
from PIL.Image import Resampling

from aqt.data.transforms.augmentation import Mapper, ResizeByEdges, ResizeExactly, ResizeToFit
from aqt.runtime.errors import InputError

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

# The same by the steps of `ResizeByEdges`.
_SIZE_BY_EDGES = """
size_by_edges (size, short, limit) => (result) {
    one = Constant <value = double {1}> ()
    sides = Cast <to = 11> (size)
    shortest = ReduceMin (sides)
    longest = ReduceMax (sides)
    ratio = Div (longest, shortest)
    unlimited = Mul (ratio, short)
    is_too_long = Greater (unlimited, limit)
    limit_by_short = Mul (limit, shortest)
    limited = Div (limit_by_short, longest)
    exact_short = Where (is_too_long, limited, short)
    new_short = Round (exact_short)
    short_by_long = Mul (exact_short, longest)
    new_long = Div (short_by_long, shortest)
    is_short = Equal (sides, shortest)
    scaled = Where (is_short, new_short, new_long)
    is_unchanged = Equal (new_short, shortest)
    chosen = Where (is_unchanged, sides, scaled)
    positive = Max (chosen, one)
    result = Cast <to = 7> (positive)
}"""

# (H, W) to the largest (h, w) within `limits`, by the steps of `ResizeToFit`.
_FITTED_SIZE = """
fitted_size (size, limits) => (result) {
    one = Constant <value = double {1}> ()
    sides = Cast <to = 11> (size)
    scales = Div (limits, sides)
    scale = ReduceMin (scales)
    scaled = Mul (sides, scale)
    positive = Max (scaled, one)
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

# Three ways to choose `new_size`.
_BY_SHORT_SIDE = """
    short = Constant <value = double {{{short_side}}}> ()
    limit = Constant <value = double {{{max_long_side}}}> ()
    new_size = aqt.{function} (size, short, limit)
"""
_TO_FIT = """
    limits = Constant <value = double[2] {{{height}, {width}}}> ()
    new_size = aqt.fitted_size (size, limits)
"""
_EXACTLY = "new_size = Constant <value = int64[2] {{{height}, {width}}}> ()"

# As in `Mapper`: resize across, round, and then resize down.
_RESIZE = """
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
    """Build the mapper's resize, from `images` uint8 [B, H, W, 3] to `resized` [B, 3, h, w] and `size`, (H, W).

    Each of the mapper's other sizes is one more output, `<its key>/resized`.
    """
    model = _one_resize(mapper)
    for key, other in mapper.other_sizes.items():
        graph = onnx.compose.add_prefix(_one_resize(other), f"{key}/", rename_inputs=False).graph
        model.graph.node.extend(graph.node)
        model.graph.output.append(graph.output[0])
        for side in model.graph.output[-1].type.tensor_type.shape.dim[2:]:
            side.dim_param = f"{key}_{side.dim_param}"
    return model


def _one_resize(mapper: Mapper) -> onnx.ModelProto:
    resize = _resize_nodes(mapper.augmentations.augs)
    imports = f'opset_import: ["": {OPSET}, "aqt": 1]'
    header = f'\n<domain: "aqt", {imports}>'
    functions = "".join(header + function for function in (_NEW_SIZE, _SIZE_BY_EDGES, _FITTED_SIZE, _FILTER, _RESAMPLE))
    text = _GRAPH.format(imports=imports, resize=resize) + functions
    graph = onnx.inliner.inline_local_functions(onnx.parser.parse_model(text))
    del graph.opset_import[1:]  # Standard operators alone are left.
    return graph


def _resize_nodes(steps: list[T.Augmentation]) -> str:
    """The graph's text from `images` and `size` to `resized`. Sizes from a checkpoint enter it only as numbers."""
    match steps:
        case [] | [T.ResizeShortestEdge(short_edge_length=[0])]:
            return "resized = Transpose <perm = [0, 3, 1, 2]> (images)"
        case [T.ResizeShortestEdge(short_edge_length=sides) as step] if len(set(sides)) == 1:
            new_size = _by_short_side("new_size", sides[0], step.max_size)
        case [ResizeByEdges() as step]:
            new_size = _by_short_side("size_by_edges", step.short_side, step.max_size)
        case [ResizeToFit() as step]:
            new_size = _TO_FIT.format(height=float(step.height), width=float(step.width))
        case [ResizeExactly() as step]:
            new_size = _EXACTLY.format(height=int(step.height), width=int(step.width))
        case _:
            raise InputError(f"Only one resize to a fixed short side can be exported, but the checkpoint has {steps}.")
    if step.interp != Resampling.BILINEAR:
        raise InputError(
            f"Only a bilinear resize can be exported, but the model's is {Resampling(step.interp).name.lower()}. "
            'To use bilinear, set "resample" to 2 in its preprocessor_config.json.'
        )
    return new_size + _RESIZE


def _by_short_side(function: str, short_side: int, max_long_side: float) -> str:
    limit = min(max_long_side, 2**40)  # The graph's text has no word for infinity.
    return _BY_SHORT_SIDE.format(function=function, short_side=float(short_side), max_long_side=float(limit))
