"""The one rule that scales pixels of more than 8 bits to 8, in training, prediction and export."""

import numpy as np

# An exported model carries this text. docs/images.md gives the same rule as code, with its reasons.
PIXEL_RULE = (
    "The input is upright 8-bit RGB. Scale an image of more than 8 bits first, with all its channels together. "
    "Of its n values in order, leave out the n // 1000 at each end; low and high are the ends of the rest. "
    "full is the first of 2**8, 2**10, 2**12, ... that is above high - min(low, 0). span = high - low + 1. "
    "width = full if 4 * span >= full, else max(span, 256). "
    "black = low if low < 0, else low * (full - width) // max(full - span, 1). "
    "Each value becomes (value - black) * 256 // width, clipped to 0..255. Grey is repeated in all three channels."
)

_VALUES_PER_OUTLIER = 1000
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
    outliers = values.size // _VALUES_PER_OUTLIER  # Hot and dead pixels must not set the scale.
    ends = [outliers, values.size - 1 - outliers]
    low, high = np.partition(values, ends, axis=None)[ends].tolist()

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
