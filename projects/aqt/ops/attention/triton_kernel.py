"""The GPU kernels. A program handles a block of neighbouring queries of one head of one image.

Tensors are contiguous and shaped as in `deformable_attention`. Tiles are [BLOCK_QUERIES, BLOCK_WIDTH], and
what belongs to a query is a [BLOCK_QUERIES, 1] column. The dtype of `locations` is that of all arithmetic.
"""

from collections.abc import Sequence

import triton
import triton.language as tl

# These change from batch to batch, and Triton would compile again when one is 1 or a multiple of 16.
_VARYING = ["tokens", "queries"]


def encode_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    """`do_not_specialize` does not reach into a tuple, so make its members odd and above 1."""
    return tuple(2 * size + 1 for size in sizes)


@triton.jit
def _level_shape(encoded_sizes: tl.tuple, level: tl.constexpr) -> tuple:
    return encoded_sizes[2 * level] >> 1, encoded_sizes[2 * level + 1] >> 1


@triton.jit
def _locate_block(
    tokens: tl.tensor,
    queries: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
) -> tuple:
    """Where the head starts in `value`, the block's rows among [B, Q, heads], and which of them exist."""
    blocks = tl.cdiv(queries, BLOCK_QUERIES)
    head = tl.program_id(0) % HEADS
    block = tl.program_id(0) // HEADS % blocks
    image = (tl.program_id(0) // HEADS // blocks).to(tl.int64)
    query = block * BLOCK_QUERIES + tl.arange(0, BLOCK_QUERIES)[:, None]
    return (image * tokens * HEADS + head) * WIDTH, (image * queries + query) * HEADS + head, query < queries


@triton.jit
def _cell_before(coordinate: tl.tensor, size: tl.tensor) -> tuple:
    """Along one axis: the last cell centre before a sample, and the distance from it in cells."""
    position = coordinate * size - 0.5
    position = tl.where((position > -2) & (position < size), position, -2.0)  # Also catches NaN.
    cell = tl.floor(position)
    return cell.to(tl.int32), position - cell


@triton.jit
def _corner(
    left: tl.tensor,
    top: tl.tensor,
    x_fraction: tl.tensor,
    y_fraction: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    corner: tl.constexpr,
) -> tuple:
    """A corner's cell within its level, whether it is inside, and its bilinear weights along x and y."""
    x, y = left + corner % 2, top + corner // 2
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x_weight = x_fraction if corner % 2 else 1 - x_fraction
    y_weight = y_fraction if corner // 2 else 1 - y_fraction
    return y * width + x, inside, x_weight, y_weight


@triton.jit(do_not_specialize=_VARYING)
def forward_kernel(
    value: tl.tensor,
    locations: tl.tensor,
    weights: tl.tensor,
    output: tl.tensor,
    encoded_sizes: tl.tuple,
    tokens: tl.tensor,
    queries: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    level_start, row, exists = _locate_block(tokens, queries, HEADS, WIDTH, BLOCK_QUERIES)
    channel = tl.arange(0, BLOCK_WIDTH)[None, :]
    in_tile = exists & (channel < WIDTH)
    total = tl.zeros([BLOCK_QUERIES, BLOCK_WIDTH], locations.dtype.element_ty)

    for level in tl.static_range(LEVELS):
        height, width = _level_shape(encoded_sizes, level)
        for point in range(POINTS):
            sample = (row * LEVELS + level) * POINTS + point
            left, x_fraction = _cell_before(tl.load(locations + 2 * sample, exists, 0), width)
            top, y_fraction = _cell_before(tl.load(locations + 2 * sample + 1, exists, 0), height)
            weight = tl.load(weights + sample, exists, 0)
            for corner in tl.static_range(4):
                cell, inside, x_weight, y_weight = _corner(left, top, x_fraction, y_fraction, height, width, corner)
                offset = level_start + cell.to(tl.int64) * (HEADS * WIDTH) + channel
                total += weight * x_weight * y_weight * tl.load(value + offset, in_tile & inside, 0.0).to(total.dtype)
        level_start += height.to(tl.int64) * width * (HEADS * WIDTH)

    tl.store(output + row * WIDTH + channel, total, in_tile)


@triton.jit(do_not_specialize=_VARYING)
def backward_kernel(
    value: tl.tensor,
    locations: tl.tensor,
    weights: tl.tensor,
    grad_output: tl.tensor,
    grad_value: tl.tensor,
    grad_locations: tl.tensor,
    grad_weights: tl.tensor,
    encoded_sizes: tl.tuple,
    tokens: tl.tensor,
    queries: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    """`grad_value` starts at zero and has the dtype of `locations`."""
    level_start, row, exists = _locate_block(tokens, queries, HEADS, WIDTH, BLOCK_QUERIES)
    channel = tl.arange(0, BLOCK_WIDTH)[None, :]
    in_tile = exists & (channel < WIDTH)
    grad = tl.load(grad_output + row * WIDTH + channel, in_tile, 0.0).to(locations.dtype.element_ty)
    # A column a sample, stored at the end: every store makes the program's warps wait for each other.
    column = tl.arange(0, triton.next_power_of_2(LEVELS * POINTS))[None, :]
    grad_weight = tl.zeros([BLOCK_QUERIES, column.shape[1]], grad.dtype)
    grad_x, grad_y = grad_weight, grad_weight

    for level in tl.static_range(LEVELS):
        height, width = _level_shape(encoded_sizes, level)
        for point in range(POINTS):
            sample = (row * LEVELS + level) * POINTS + point
            left, x_fraction = _cell_before(tl.load(locations + 2 * sample, exists, 0), width)
            top, y_fraction = _cell_before(tl.load(locations + 2 * sample + 1, exists, 0), height)
            weight = tl.load(weights + sample, exists, 0)
            sampled, x_slope, y_slope = tl.zeros_like(grad), tl.zeros_like(grad), tl.zeros_like(grad)
            for corner in tl.static_range(4):
                cell, inside, x_weight, y_weight = _corner(left, top, x_fraction, y_fraction, height, width, corner)
                offset = level_start + cell.to(tl.int64) * (HEADS * WIDTH) + channel
                features = tl.load(value + offset, in_tile & inside, 0.0).to(grad.dtype)
                sampled += x_weight * y_weight * features
                x_slope += (y_weight if corner % 2 else -y_weight) * features
                y_slope += (x_weight if corner // 2 else -x_weight) * features
                share = weight * x_weight * y_weight * grad
                target = grad_value + offset
                if not tl.target_info.cuda_capability_geq(9, 0):
                    # Atomics add one number at a time here. Hiding the alignment gives neighbouring channels
                    # to neighbouring threads, so that a warp's additions coalesce.
                    target = tl.multiple_of(target, [4, 4])
                tl.atomic_add(target, share, in_tile & inside, sem="relaxed")
            current = column == level * POINTS + point
            grad_weight = tl.where(current, tl.sum(grad * sampled, 1, keep_dims=True), grad_weight)
            grad_x = tl.where(current, weight * width * tl.sum(grad * x_slope, 1, keep_dims=True), grad_x)
            grad_y = tl.where(current, weight * height * tl.sum(grad * y_slope, 1, keep_dims=True), grad_y)
        level_start += height.to(tl.int64) * width * (HEADS * WIDTH)

    samples, is_sample = row * (LEVELS * POINTS) + column, exists & (column < LEVELS * POINTS)
    tl.store(grad_weights + samples, grad_weight, is_sample)
    tl.store(grad_locations + 2 * samples, grad_x, is_sample)
    tl.store(grad_locations + 2 * samples + 1, grad_y, is_sample)
