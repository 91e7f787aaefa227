"""What the rows of YOLO label files mean.

Ultralytics writes boxes, polygons, keypoints and a tracker's results all as a class and some numbers, so the
length of one row does not tell. All rows of a dataset are looked at together.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

from aqt.data.formats.labels import is_number, numbers, row_fields
from aqt.data.formats.shapes import centred_box, polygon_box
from aqt.data.formats.summary import Summary
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading, text_lines

_MARGIN = 0.02  # by which a box may leave the image, or a keypoint its box
_ROUNDING = 0.01  # by which a stated box may differ from that of its polygon
_MOST = 0.8  # the share of rows that must fit a reading
_MANY = 0.3  # the share of rows that must be implausible as polygons
_ENOUGH_ROWS = 10  # so many polygons do not all start like a box by chance
_LOWEST_SCORE = 0.25  # Ultralytics' default confidence threshold
_IMAGE = (0, 0, 1, 1)
_POLYGON_FIX = "If they are polygons, add 'task: segment' to data.yaml"


class Row(NamedTuple):
    """One line of a label file."""

    origin: str  # the file and line, for messages
    class_index: float
    values: list[float]  # the numbers after the class
    ends_in_integer: bool  # as it is spelt: "1" does, and "1.0" does not


class RowFormat(NamedTuple):
    """What a data.yaml states about the rows of its label files. By default it states nothing."""

    keypoint_values: int = 0  # how many numbers follow each box, by `kpt_shape`
    are_polygons: bool = False  # by `task`


def is_yolo_row(line: str) -> bool:
    """Whether a line of text is a class's number and at least four more numbers."""
    fields = row_fields(line)
    return len(fields) >= 5 and all(map(is_number, fields))


def read_rows(file: Path) -> list[Row]:
    """Read the rows of a YOLO label file, without its comments."""
    rows = []
    for origin, line in text_lines(file, limits.IMAGE_LABELS_BYTES):
        fields = row_fields(line.partition("#")[0].strip())
        if fields:
            with reading(origin):
                class_index, *values = numbers(fields, "the fields")
            rows.append(Row(origin, class_index, values, fields[-1].isdigit()))
    return rows


def choose_row_parser(rows: Sequence[Row], stated: RowFormat, summary: Summary) -> Callable[[list[float]], list[float]]:
    """Decide what all rows of a dataset are, and return the function from a row's values to [x1, y1, x2, y2].

    Raises:
        InputError: the rows could be polygons as well as boxes that are followed by other numbers.
    """
    if stated.keypoint_values:
        _check_keypoint_count(rows, stated.keypoint_values)
    _refuse_corner_rows(rows)
    long_rows = [row for row in rows if len(row.values) >= 6]
    if not long_rows:
        return _box_or_polygon
    first, count = long_rows[0].origin, len(long_rows)

    has_flags = not stated.are_polygons and _have_visibility_flags(long_rows)
    if stated.keypoint_values or has_flags or _have_missing_landmarks(long_rows):
        summary.count("rows have keypoints, of which only the box is read", first, count)
        return _leading_box
    if all(_is_box_then_polygon(row.values) for row in long_rows):
        summary.count("rows have a box and then its polygon, which are read as one object", first, count)
        return _polygon_after_box
    if _have_track_ids(long_rows):
        summary.count("rows end in a score and a track id, which are ignored", first, count)
        return _shape_before_track_id
    if not stated.are_polygons:
        _refuse_possible_keypoints(long_rows)
    _refuse_possible_track_ids(long_rows, stated.are_polygons)
    if not stated.are_polygons:
        _refuse_possible_boxes(long_rows)
    return _box_or_polygon


def _leading_box(values: list[float]) -> list[float]:
    return _box_or_polygon(values[:4])


def _polygon_after_box(values: list[float]) -> list[float]:
    return _box_or_polygon(values[4:] if len(values) >= 6 else values)


def _shape_before_track_id(values: list[float]) -> list[float]:
    return _box_or_polygon(values[:-2] if len(values) >= 6 else values[:4])


def _box_or_polygon(values: list[float]) -> list[float]:
    if len(values) < 4 or len(values) % 2:
        problem = f"expected 'class x y width height' or a polygon, not {len(values) + 1} numbers"
        if len(values) > 4:
            problem += ". Remove any score (confidence) or track id, and write a rotated box as its four corners"
        raise ValueError(problem)
    if max(values) > 2:  # a little over 1 is only a box that sticks out
        raise ValueError(f"{max(values):g} looks like pixels; YOLO needs fractions of the image's size")
    if len(values) == 4:
        return centred_box(*values)
    if min(values) <= -1 or max(values) == 2:
        raise ValueError("a point lies a whole image outside, so this is no polygon; remove any keypoints or track id")
    return polygon_box(values)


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


def _have_missing_landmarks(rows: Sequence[Row]) -> bool:
    """Whether rows of one length mark missing keypoints with -1, -1, as YOLOv5-face does. No polygon has that point."""
    if not _have_one_length(rows):
        return False
    return any((-1, -1) in pairwise(row.values[4:]) and min(row.values[:4]) >= 0 for row in rows)


def _is_box_then_polygon(values: list[float]) -> bool:
    """Whether the first four values are the box of the points after them, by its centre or its top left corner."""
    if len(values) < 10 or len(values) % 2:
        return False
    x, y, width, height = values[:4]
    outline = polygon_box(values[4:])
    tolerance = min(_ROUNDING, width / 4, height / 4)
    for box in (centred_box(x, y, width, height), [x, y, x + width, y + height]):
        if all(abs(stated - found) <= tolerance for stated, found in zip(box, outline, strict=True)):
            return True
    return False


def _have_track_ids(rows: Sequence[Row]) -> bool:
    """Whether every row ends in a score and a whole number, in either order, and some of those are no coordinate."""
    if any(len(row.values) % 2 for row in rows):
        return False
    for score, track in ((-2, -1), (-1, -2)):
        fit = all(0 < row.values[score] <= 1 and row.values[track].is_integer() for row in rows)
        if fit and any(not 0 <= row.values[track] <= 1 for row in rows):
            return True
    return False


def _refuse_possible_track_ids(rows: Sequence[Row], are_polygons: bool) -> None:
    """A score and the track id 1 read like a last point on the image's lower edge."""
    if not all(len(row.values) % 2 == 0 and row.ends_in_integer and 0 < row.values[-2] < 1 for row in rows):
        return
    if are_polygons and len(rows) < _ENOUGH_ROWS:
        return
    # A real last point seldom lies far from all others.
    stray = [row for row in rows if not _is_inside(row.values[-2:], polygon_box(row.values[:-2]))]
    if len(stray) < _MOST * len(rows) and not all(len(row.values) == 6 for row in rows):
        return
    fix = "If they end in a point, write its y with decimals" if are_polygons else _POLYGON_FIX
    raise InputError(f"{rows[0].origin}: the rows may end in a score and a track id. If so, remove those. {fix}")


def _refuse_possible_keypoints(rows: Sequence[Row]) -> None:
    if not _have_one_length(rows):
        return
    extra_values = len(rows[0].values) - 4
    for stride, fewest_values in ((3, 6), (2, 2)):
        fitting = [row.values for row in rows if _keypoints_fit(row.values, stride)]
        if extra_values < fewest_values or len(fitting) < _MOST * len(rows):
            continue
        # A small polygon fits too, but then its second point lies among the others, and its edges do not cross.
        sample = fitting[:: len(fitting) // 100 + 1]
        implausible = [values for values in sample if _starts_like_box(values) or _is_tangled(values)]
        if len(implausible) >= _MANY * len(sample):
            raise InputError(
                f"{rows[0].origin}: the rows may be boxes with keypoints. If so, add "
                f"'kpt_shape: [{extra_values // stride}, {stride}]' to data.yaml. {_POLYGON_FIX}"
            )


def _refuse_possible_boxes(rows: Sequence[Row]) -> None:
    """Refuse rows that start like boxes and go on with scores, a loose outline or anything else."""
    if any(len(row.values) % 2 for row in rows):  # Parsing such a row says what is wrong with it.
        return
    may_be_scores = all(len(row.values) == 6 and min(row.values[4:]) >= _LOWEST_SCORE for row in rows)
    has_outlines = any(_is_box_then_polygon(row.values) for row in rows[:100])
    if len(rows) < _ENOUGH_ROWS and not (may_be_scores or has_outlines):
        return
    boxes = [row.values for row in rows if _is_inside(centred_box(*row.values[:4]), _IMAGE)]
    implausible = [values for values in boxes if _starts_like_box(values)]
    if len(boxes) >= _MOST * len(rows) and len(implausible) >= _MANY * len(rows):
        raise InputError(
            f"{rows[0].origin}: the rows may be boxes that are followed by scores, keypoints or an outline. "
            f"If so, keep only the class and four numbers. {_POLYGON_FIX}"
        )


def _have_one_length(rows: Sequence[Row]) -> bool:
    return len({len(row.values) for row in rows}) == 1


def _starts_like_box(values: list[float]) -> bool:
    """Whether the second pair is far from the first, as a box's size usually is and a polygon's next point is not."""
    return not _is_inside(values[2:4], centred_box(*values[:4]))


def _is_tangled(values: list[float]) -> bool:
    """Whether the first points, read as a polygon, start with the same point twice or have edges that cross."""
    points = [complex(x, y) for x, y in zip(values[:40:2], values[1:40:2], strict=False)]
    if points[0] == points[1]:
        return True
    edges = list(pairwise(points))
    return any(_straddles(edge, other) and _straddles(other, edge) for edge, other in combinations(edges, 2))


def _straddles(edge: tuple[complex, complex], line: tuple[complex, complex]) -> bool:
    """Whether the two ends of an edge lie on opposite sides of the line through two points."""
    start, end = line
    first_side, second_side = (((point - start) * (end - start).conjugate()).imag for point in edge)
    return first_side * second_side < -1e-12


def _keypoints_fit(values: list[float], stride: int) -> bool:
    """Whether the first four values are a box in the image, which holds the points that follow."""
    box = centred_box(*values[:4])
    points = zip(values[4::stride], values[5::stride], strict=False)
    placed = [point for point in points if any(point)]  # A keypoint that is not labelled is at 0, 0.
    return _is_inside(box, _IMAGE) and all(_is_inside(point, box) for point in placed)


def _refuse_corner_rows(rows: Sequence[Row]) -> None:
    """Scripts often write two corners in place of a centre and a size."""
    boxes = [row.values for row in rows if len(row.values) == 4]
    if len(boxes) < 3 or not all(0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1 for x1, y1, x2, y2 in boxes):
        return
    outside = [values for values in boxes if not _is_inside(centred_box(*values), _IMAGE)]
    if len(outside) > len(boxes) / 2:
        raise InputError(f"{rows[0].origin}: the rows look like two corners; YOLO needs a centre, a width and a height")


def _is_inside(coordinates: Sequence[float], box: Sequence[float]) -> bool:
    x1, y1, x2, y2 = polygon_box(coordinates)
    return box[0] - _MARGIN <= x1 and box[1] - _MARGIN <= y1 and x2 <= box[2] + _MARGIN and y2 <= box[3] + _MARGIN
