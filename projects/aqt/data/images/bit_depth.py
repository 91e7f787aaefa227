"""The one rule that scales pixels of more than 8 bits to 8, in training, prediction and export."""

import numpy as np

# An exported model carries this text. docs/images.md gives the same rule as code, with its reasons.
PIXEL_RULE = (
    "The input is upright 8-bit RGB. Scale an image of more than 8 bits first, with all its channels together. "
    "Some values do not set the scale. Leave out 65535 if the others are all below 16384. Then, of n values in order, "
    "a and b are the ends without the n // 50 at each end, and d = b - a + 1: if a > 4 * d, leave out all that are "
    "below a - d or above b + d. Of the n values that remain, leave out the n // 1000 at each end; "
    "low and high are the ends of the rest. "
    "full is the first of 2**8, 2**10, 2**12, ... that is above high - min(low, 0). span = high - low + 1. "
    "width = full if 4 * span >= full, else max(span, 256). "
    "black = low if low < 0, else low * (full - width) // max(full - span, 1). "
    "Each value becomes (value - black) * 256 // width, clipped to 0..255. Grey is repeated in all three channels."
)

_VALUES_PER_OUTLIER = 1000
_VALUES_PER_STRAY = 50  # A border or a hot object may cover more of a frame than hot pixels do.
_ROWS_AT_ONCE = 256  # The arithmetic needs 64 bits a value, too much for a large image as a whole.


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scale one image's integer values, [H, W] or [H, W, 3], to uint8 of the same shape by `PIXEL_RULE`.

    A camera's 10, 12 or 14 bits fill only a part of a 16-bit file, which does not say how many they are. So the
    depth is taken from the values. The result depends on this image alone.
    """
    black, width = _visible_range(values)
    pixels = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        pixels[rows] = ((values[rows].astype(np.int64) - black) * 256 // width).clip(0, 255)
    return pixels


def _visible_range(values: np.ndarray) -> tuple[int, int]:
    """The value that becomes black, and the number of values from there to white."""
    low, high = _trimmed_range(_scene_values(values.ravel()), _VALUES_PER_OUTLIER)  # without hot and dead pixels

    full = 256
    while full <= high - min(low, 0):
        full *= 4  # Cameras have an even number of bits, so a frame at half brightness keeps its depth.

    # A thermal frame lies in a narrow band, which is stretched. One count stays one grey level at most,
    # or a flat frame's noise would look like a scene.
    span = high - low + 1
    width = full if 4 * span >= full else max(span, 256)
    if low < 0:
        return low, width
    # Where the band does not fill the width, this keeps a dark frame dark and a bright one bright.
    return low * (full - width) // max(full - span, 1), width


def _scene_values(values: np.ndarray) -> np.ndarray:
    """The values without those of fill, a border or a hot engine, any of which would leave the scene in a few greys."""
    is_fill = values == 2**16 - 1
    if is_fill.any() and not is_fill.all() and values[~is_fill].max() < 2**14:
        values = values[~is_fill]
    low, high = _trimmed_range(values, _VALUES_PER_STRAY)
    span = high - low + 1
    # Only in a narrow band far above 0, as in a thermal frame. At night, a few lamps are all that shows the depth.
    if low > 4 * span:
        return values[(values >= low - span) & (values <= high + span)]
    return values


def _trimmed_range(values: np.ndarray, one_in: int) -> tuple[int, int]:
    """The lowest and the highest value, after leaving out one in so many at each end."""
    left_out = values.size // one_in
    ends = [left_out, values.size - 1 - left_out]
    low, high = np.partition(values, ends)[ends].tolist()
    return low, high
