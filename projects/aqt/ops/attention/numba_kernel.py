"""The CPU kernel, compiled for each precision, head width and number of samples (levels x points).

A task is one head of one image. It alone writes that head's gradient, in a fixed order, so the results do not
depend on the number of threads. For each query, the corners of all samples are found at once, a lane a
sample; then the corners' rows are visited, a lane a channel. A corner outside its map is moved onto the
border and given no weight, so there are no branches.
"""

from collections import namedtuple
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from aqt.ops import simd
from aqt.ops.compilation import compile_job
from aqt.ops.simd import advance, load, pointer, store

# Sizes, and the addresses of contiguous tensors.
JOB = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("batch", "tokens", "queries", "heads"),
            *("value", "locations", "weights", "grad_value", "grad_locations", "grad_weights"),
            "output",  # Written by the forward pass; the backward pass reads the output's gradient here.
            "level_sizes",  # [2, samples]: the height and width of each sample's level
            "level_starts",  # [samples] int32: its first token
            "scratch",  # [threads, 1 or 2, tokens, D] for a head's values and their gradient, or 0
            "counters",  # [2] int64, zeroed: threads started and tasks taken
        )
    ]
)

# A head's rows lie too far apart for the processor to prefetch them unasked.
PREFETCH_ROWS = 8

# Along one axis, the cells before and after each sample: index, 1.0 if inside the map, and bilinear weight.
Neighbours = namedtuple("Neighbours", "low high low_inside high_inside low_weight high_weight")


@register_jitable(forceinline=True)
def _neighbours(coordinate: Any, size: Any, zero: Any) -> Neighbours:
    position = simd.clamp(coordinate * size - 0.5, zero - 2, size)
    low = simd.floor(position)
    low_cell, high_cell = simd.clamp(low, zero, size - 1), simd.clamp(low + 1, zero, size - 1)
    low_inside, high_inside = simd.equal(low_cell, low), simd.equal(high_cell, low + 1)
    fraction = position - low
    return Neighbours(
        simd.to_int(low_cell),
        simd.to_int(high_cell),
        low_inside,
        high_inside,
        low_inside * (1 - fraction),
        high_inside * fraction,
    )


@cache
def compile_kernel(precision: str, width: int, samples: int, backward: bool) -> Any:
    """A C function of a `JOB`'s address. Every thread that calls it takes tasks until none is left."""
    real = getattr(np, precision)
    coordinates, corners = 2 * samples, 4 * samples

    def kernel(address: Any) -> None:
        job = numba.carray(address, 1, JOB)[0]
        tokens, queries, heads = job.tokens, job.queries, job.heads
        counters = pointer(job.counters, np.int64)
        locations, weights = pointer(job.locations, real), pointer(job.weights, real)
        output = pointer(job.output, real)
        heights = load(pointer(job.level_sizes, real), 0, samples)
        widths = load(pointer(job.level_sizes, real), samples, samples)
        starts = load(pointer(job.level_starts, np.int32), 0, samples)
        corner_tokens = simd.stack_array(np.int32, corners)  # [4, samples]
        corner_weights = simd.stack_array(real, corners)  # [4, samples]
        corner_dots = simd.stack_array(real, corners)  # [samples, 4]

        packed = job.scratch != 0
        scratch_offset = simd.fetch_and_increment(counters, 0) * (1 + backward) * tokens * width
        scratch = advance(pointer(job.scratch, real), scratch_offset)
        token_stride = heads * width
        stride = width if packed else token_stride

        while True:
            task = simd.fetch_and_increment(counters, 1)
            if task >= job.batch * heads:
                break
            image, head = task // heads, task % heads
            head_offset = image * tokens * token_stride + head * width
            head_value = advance(pointer(job.value, real), head_offset)
            head_grad = advance(pointer(job.grad_value, real), head_offset)
            value = scratch if packed else head_value
            grad_value = advance(scratch, tokens * width) if packed else head_grad
            for token in range(tokens if packed else 0):
                simd.prefetch(head_value, (token + 2 * PREFETCH_ROWS) * token_stride, width)
                store(value, token * width, load(head_value, token * token_stride, width))
                if backward:
                    store(grad_value, token * width, simd.zeros(real, width))

            for query in range(queries):
                row = (image * queries + query) * heads + head
                ahead = row + PREFETCH_ROWS * heads
                simd.prefetch(locations, ahead * coordinates, coordinates)
                simd.prefetch(weights, ahead * samples, samples)
                simd.prefetch(output, ahead * width, width)

                xs, ys = simd.deinterleave(load(locations, row * coordinates, coordinates))
                x = _neighbours(xs, widths, simd.zeros(real, samples))
                y = _neighbours(ys, heights, simd.zeros(real, samples))
                weight = load(weights, row * samples, samples)
                top, bottom = starts + y.low * simd.to_int(widths), starts + y.high * simd.to_int(widths)
                store(corner_tokens, 0, top + x.low)
                store(corner_tokens, samples, top + x.high)
                store(corner_tokens, 2 * samples, bottom + x.low)
                store(corner_tokens, 3 * samples, bottom + x.high)
                store(corner_weights, 0, weight * y.low_weight * x.low_weight)
                store(corner_weights, samples, weight * y.low_weight * x.high_weight)
                store(corner_weights, 2 * samples, weight * y.high_weight * x.low_weight)
                store(corner_weights, 3 * samples, weight * y.high_weight * x.high_weight)

                if not backward:
                    upper = lower = simd.zeros(real, width)  # Two sums hide the latency of addition.
                    for i in range(2 * samples):
                        j = i + 2 * samples
                        upper = upper + corner_weights[i] * load(value, corner_tokens[i] * stride, width)
                        lower = lower + corner_weights[j] * load(value, corner_tokens[j] * stride, width)
                    store(output, row * width, upper + lower)
                    continue

                grad_locations = pointer(job.grad_locations, real)
                grad_weights = pointer(job.grad_weights, real)
                simd.prefetch(grad_locations, ahead * coordinates, coordinates)
                simd.prefetch(grad_weights, ahead * samples, samples)
                grad = load(output, row * width, width)
                for i in range(samples):
                    dots = simd.four_sums(
                        grad * load(value, corner_tokens[i] * stride, width),
                        grad * load(value, corner_tokens[i + samples] * stride, width),
                        grad * load(value, corner_tokens[i + 2 * samples] * stride, width),
                        grad * load(value, corner_tokens[i + 3 * samples] * stride, width),
                    )
                    store(corner_dots, 4 * i, dots)
                for i in range(corners):
                    offset = corner_tokens[i] * stride
                    store(grad_value, offset, load(grad_value, offset, width) + corner_weights[i] * grad)

                left, right = simd.deinterleave(load(corner_dots, 0, corners))
                top_left, bottom_left = simd.deinterleave(left)
                top_right, bottom_right = simd.deinterleave(right)
                top_dot = x.low_weight * top_left + x.high_weight * top_right
                bottom_dot = x.low_weight * bottom_left + x.high_weight * bottom_right
                left_dot = y.low_weight * top_left + y.high_weight * bottom_left
                right_dot = y.low_weight * top_right + y.high_weight * bottom_right
                grad_x = weight * widths * (x.high_inside * right_dot - x.low_inside * left_dot)
                grad_y = weight * heights * (y.high_inside * bottom_dot - y.low_inside * top_dot)
                store(grad_locations, row * coordinates, simd.interleave(grad_x, grad_y))
                store(grad_weights, row * samples, y.low_weight * top_dot + y.high_weight * bottom_dot)

            for token in range(tokens if packed and backward else 0):
                simd.prefetch(head_grad, (token + 2 * PREFETCH_ROWS) * token_stride, width)
                store(head_grad, token * token_stride, load(grad_value, token * width, width))

    return compile_job(kernel, f"{'backward' if backward else 'forward'}_{precision}_{width}_{samples}")
