"""What the rows of YOLO label files mean.

Ultralytics writes boxes, polygons, keypoints and a tracker's results all as a class and some numbers, so the
length of one row does not tell. All rows of a dataset are looked at together.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from aqt.data.formats.labels import is_number, numbers, row_fields
from aqt.data.formats.shapes import centred_box, polygon_box
from aqt.data.formats.summary import Summary
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading, text_lines

_MARGIN = 0.02  # by which a box may leave the image, or a keypoint its box
_POLYGON_FIX = "If they are polygons, add 'task: segment' to data.yaml"


class Row(NamedTuple):
    """One line of a label file."""

    origin: str  # the file and line, for messages
    class_index: float
    values: list[float]  # the numbers after the class
    ends_in_integer: bool  # as it is spelt: "1" does, and "1.0" does not


def is_yolo_row(line: str) -> bool:
    """Whether a line of text is a class's number and at least four more numbers."""
    fields = row_fields(line)
    return len(fields) >= 5 and all(map(is_number, fields))


def read_rows(file: Path) -> list[Row]:
    """The rows of a label file, without its comments."""
    rows = []
    for origin, line in text_lines(file, limits.IMAGE_LABELS_BYTES):
        fields = row_fields(line.partition("#")[0].strip())
        if fields:
            with reading(origin):
                class_index, *values = numbers(fields, "the fields")
            rows.append(Row(origin, class_index, values, fields[-1].isdigit()))
    return rows


def corner_rule(
    rows: Sequence[Row], keypoint_values: int, are_polygons: bool, summary: Summary
) -> Callable[[list[float]], list[float]]:
    """Decide what all rows of a dataset are, and return the function from a row's values to its box's corners.

    Args:
        keypoint_values: how many numbers follow each box according to data.yaml's `kpt_shape`, or 0.
        are_polygons: data.yaml says that long rows are polygons.
    """
    long_rows = [row for row in rows if len(row.values) >= 6]
    if keypoint_values:
        _check_keypoint_count(rows, keypoint_values)
    _refuse_corner_rows(rows)
    if not long_rows or (are_polygons and not keypoint_values):
        return _box_or_polygon
    first = long_rows[0].origin

    if keypoint_values or _have_visibility_flags(long_rows):
        summary.count("rows have keypoints, of which only the box is read", first, len(long_rows))
        return lambda values: _box_or_polygon(values[:4])
    for stride in (3, 2):
        if _look_like_keypoints(long_rows, stride):
            shape = f"[{(len(long_rows[0].values) - 4) // stride}, {stride}]"
            raise InputError(
                f"{first}: the rows may be boxes with keypoints. If so, add 'kpt_shape: {shape}' to data.yaml. "
                + _POLYGON_FIX
            )
    if _have_track_ids(long_rows):
        summary.count("rows end in a score and a track id, which are ignored", first, len(long_rows))
        return lambda values: _box_or_polygon(values[:-2] if len(values) >= 6 else values[:4])
    return _box_or_polygon


def _box_or_polygon(values: list[float]) -> list[float]:
    if len(values) < 4 or len(values) % 2:
        problem = f"expected 'class x y width height' or a polygon, not {len(values) + 1} numbers"
        if len(values) > 4:
            problem += ". Remove any score (confidence) or track id, and write a rotated box as its four corners"
        raise ValueError(problem)
    if max(values) > 2:  # a little over 1 is only a box that sticks out
        raise ValueError(f"{max(values):g} looks like pixels; YOLO needs fractions of the image's size")
    return centred_box(*values) if len(values) == 4 else polygon_box(values)


def _check_keypoint_count(rows: Sequence[Row], keypoint_values: int) -> None:
    for row in rows:
        if len(row.values) - 4 - keypoint_values not in (0, 1, 2):  # a score and a track id may follow
            raise InputError(
                f"{row.origin}: kpt_shape asks for a box and {keypoint_values} keypoint values, "
                f"but the row has {len(row.values)} numbers after its class"
            )


def _have_visibility_flags(rows: Sequence[Row]) -> bool:
    """Whether a box is followed by x, y and a flag of 0, 1 or 2 for each keypoint."""
    if any((len(row.values) - 4) % 3 for row in rows):
        return False
    flags = {value for row in rows for value in row.values[6::3]}
    if not flags <= {0, 1, 2}:
        return False
    # Zeros and ones could also be a polygon that runs along the image's edge.
    return 2 in flags or all(_keypoints_fit(row.values, 3) for row in rows)


def _look_like_keypoints(rows: Sequence[Row], stride: int) -> bool:
    if len({len(row.values) for row in rows}) > 1 or len(rows[0].values) < 4 + 2 * stride:
        return False
    fitting = [row.values for row in rows if _keypoints_fit(row.values, stride)]
    # A small polygon fits too, but then its second point lies among the others. A width and height need not.
    apart = [values for values in fitting if not _is_inside(values[2:4], centred_box(*values[:4]))]
    return len(fitting) >= 0.8 * len(rows) and len(apart) >= 0.3 * len(rows)


def _keypoints_fit(values: list[float], stride: int) -> bool:
    box = centred_box(*values[:4])
    points = zip(values[4::stride], values[5::stride], strict=False)
    placed = [point for point in points if any(point)]  # A keypoint that is not labelled is at 0, 0.
    return _is_inside(box, [0, 0, 1, 1]) and all(_is_inside(point, box) for point in placed)


def _have_track_ids(rows: Sequence[Row]) -> bool:
    """Whether every row ends in a score and a whole number, in either order. It is an error if that is unsure."""
    if any(len(row.values) % 2 for row in rows):
        return False
    for score, track in ((-2, -1), (-1, -2)):
        fit = all(0 < row.values[score] <= 1 and row.values[track].is_integer() for row in rows)
        if fit and any(not 0 <= row.values[track] <= 1 for row in rows):
            return True
    if all(len(row.values) == 6 and row.ends_in_integer and 0 < row.values[-2] < 1 for row in rows):
        raise InputError(
            f"{rows[0].origin}: the rows may be boxes with a score and a track id. If so, remove those. {_POLYGON_FIX}"
        )
    return False


def _refuse_corner_rows(rows: Sequence[Row]) -> None:
    """Scripts often write two corners in place of a centre and a size."""
    boxes = [row.values for row in rows if len(row.values) == 4]
    if len(boxes) < 3 or not all(0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1 for x1, y1, x2, y2 in boxes):
        return
    outside = [values for values in boxes if not _is_inside(centred_box(*values), [0, 0, 1, 1])]
    if len(outside) > len(boxes) / 2:
        raise InputError(f"{rows[0].origin}: the rows look like two corners; YOLO needs a centre, a width and a height")


def _is_inside(coordinates: Sequence[float], box: Sequence[float]) -> bool:
    x1, y1, x2, y2 = polygon_box(coordinates)
    return box[0] - _MARGIN <= x1 and box[1] - _MARGIN <= y1 and x2 <= box[2] + _MARGIN and y2 <= box[3] + _MARGIN
