"""Long YOLO rows are read as what the whole dataset shows them to be, or refused."""

import math
import random

import pytest

from aqt.data.catalog import load_labelled
from aqt.runtime.errors import InputError

SEGMENT = "task: segment"


def keypoints(rng, x, y, width, height, count):
    points = [(x + width * rng.uniform(-0.4, 0.4), y + height * rng.uniform(-0.4, 0.4)) for _ in range(count)]
    return [value for point in points for value in point]


def rectangle(x, y, width, height):
    left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return [left, top, right, top, right, bottom, left, bottom]


def triangle(rng, x, y, width, height):
    points = [(x - width / 2, y + height / 2), (x + width / 2, y + height / 2), (x, y - height / 2)]
    return [value for point in rng.sample(points, 3) for value in point]


def ellipse(rng, x, y, width, height):
    count = 4 * rng.randint(1, 6)
    angles = [2 * math.pi * step / count for step in range(count)]
    return [value for angle in angles for value in (x + width / 2 * math.cos(angle), y + height / 2 * math.sin(angle))]


def write_rows(make_tree, make_row, stated, sizes=(0.05, 0.3)):
    """Write 50 objects, and return the dataset's path and their corners in pixels."""
    rng = random.Random(0)
    rows, corners = [], []
    for _ in range(50):
        width, height = rng.uniform(*sizes), rng.uniform(*sizes)
        x, y = rng.uniform(width / 2, 1 - width / 2), rng.uniform(height / 2, 1 - height / 2)
        rows.append("0 " + " ".join(f"{value:g}" for value in make_row(rng, x, y, width, height)))
        corners.append([100 * value for value in (x - width / 2, y - height / 2, x + width / 2, y + height / 2)])
    files = {"data.yaml": f"names: [car]\n{stated}", "images/a.jpg": (100, 100), "labels/a.txt": "\n".join(rows)}
    return str(make_tree(files)), corners


CERTAIN = {
    "face landmarks": (lambda rng, *box: [*box, *rng.choice([[-1] * 10, keypoints(rng, *box, 5)])], ""),
    "tracked polygons": (lambda rng, *box: [*rectangle(*box), 0.9, rng.randint(1, 2)], SEGMENT),
    "box and polygon": (lambda rng, *box: [*box, *ellipse(rng, *box)], ""),
    "box and declared polygon": (lambda rng, *box: [*box, *ellipse(rng, *box)], SEGMENT),
    "one declared keypoint": (lambda rng, *box: [*box, *keypoints(rng, *box, 1)], "kpt_shape: [1, 2]"),
    "triangles": (triangle, ""),
    "rectangles": (lambda _, *box: rectangle(*box), ""),
    "polygons": (ellipse, ""),
}
UNCERTAIN = {
    "one keypoint": (lambda rng, *box: [*box, *keypoints(rng, *box, 1)], "", r"kpt_shape: \[1, 2\]"),
    "five keypoints": (lambda rng, *box: [*box, *keypoints(rng, *box, 5)], "", "kpt_shape"),
    "some keypoints": (lambda rng, *box: [*box, *keypoints(rng, *box, rng.randint(1, 5))], "", "keypoints"),
    "two scores": (lambda rng, *box: [*box, rng.uniform(0.5, 1), rng.uniform(0.5, 1)], "", "scores"),
    "one track": (lambda _, *box: [*rectangle(*box), 0.9, 1], "", "track id"),
    "one track of declared polygons": (lambda _, *box: [*rectangle(*box), 0.9, 1], SEGMENT, "track id"),
}


@pytest.mark.parametrize("sizes", [(0.05, 0.3), (0.3, 0.9)])
@pytest.mark.parametrize("kind", CERTAIN)
def test_rows_with_a_certain_meaning_are_read(make_tree, kind, sizes):
    path, corners = write_rows(make_tree, *CERTAIN[kind], sizes)
    boxes = load_labelled(path).records[0]["annotations"]
    assert [box["bbox"] for box in boxes] == [pytest.approx(each, abs=0.01) for each in corners]


@pytest.mark.parametrize("kind", UNCERTAIN)
def test_other_rows_are_refused_by_their_cause(make_tree, kind):
    make_row, stated, cause = UNCERTAIN[kind]
    path, _ = write_rows(make_tree, make_row, stated)
    with pytest.raises(InputError, match=cause):
        load_labelled(path)


def test_keypoints_of_large_objects_are_no_polygons(make_tree):
    path, _ = write_rows(make_tree, lambda rng, *box: [*box, *keypoints(rng, *box, 5)], "", sizes=(0.5, 0.7))
    with pytest.raises(InputError, match="kpt_shape"):
        load_labelled(path)
