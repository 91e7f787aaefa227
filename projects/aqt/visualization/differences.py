"""Draws the boxes that one detector has and another lacks. There are no labels, which would hide small objects."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

SHARED, ONLY_BEFORE, ONLY_AFTER = "#c8ccd2", "#ff8c1a", "#19d3f3"
_PIXELS = 1100 * 620


def draw_differences(
    pixels: np.ndarray, boxes: Sequence[Sequence[float]], is_alone: Sequence[bool], colour: str
) -> Image.Image:
    """A large copy of an RGB image [H, W, 3] with thick boxes of `colour` where `is_alone`, and thin ones elsewhere.

    Each box begins with (x0, y0, x1, y1) in 0..1.
    """
    scale = math.sqrt(_PIXELS / (pixels.shape[0] * pixels.shape[1]))
    width, height = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    picture = Image.fromarray(pixels).resize((width, height))
    canvas = ImageDraw.Draw(picture)
    for alone, (x0, y0, x1, y1, *_) in sorted(zip(is_alone, boxes, strict=True)):
        line = 4 if alone else 2
        around = (x0 * width - line, y0 * height - line, x1 * width + line, y1 * height + line)
        canvas.rectangle(around, outline=colour if alone else SHARED, width=line)
    return picture
