"""The upright box [x1, y1, x2, y2] around a polygon, a rotated box or an ellipse.

The y axis points down, so a positive angle turns clockwise on the screen.
"""

import math
from collections.abc import Sequence


def polygon_box(coordinates: Sequence[float]) -> list[float]:
    """The box around the points x, y, x, y, ..."""
    if not coordinates or len(coordinates) % 2:
        raise ValueError(f"a shape needs pairs of x and y, not {len(coordinates)} numbers")
    xs, ys = coordinates[::2], coordinates[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def centred_box(x: float, y: float, width: float, height: float) -> list[float]:
    """The box of this size whose centre is (x, y)."""
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def rotated_box(corners: list[float], degrees: float, pivot: tuple[float, float] | None = None) -> list[float]:
    """The box around one that is turned about `pivot`, by default its centre. All values are in pixels."""
    if degrees % 360 == 0:
        return corners
    x1, y1, x2, y2 = corners
    pivot_x, pivot_y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turned = []
    for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2)):
        dx, dy = x - pivot_x, y - pivot_y
        turned += [pivot_x + dx * cos - dy * sin, pivot_y + dx * sin + dy * cos]
    return [round(value, 6) for value in polygon_box(turned)]  # a right angle must not push a box over the edge


def ellipse_box(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> list[float]:
    """The box around an ellipse that is turned about its centre (x, y). All values are in pixels."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width = 2 * math.hypot(radius_x * cos, radius_y * sin)
    height = 2 * math.hypot(radius_x * sin, radius_y * cos)
    return centred_box(x, y, width, height)
