"""A name finds its own image or none: frames of videos, and foggy copies, share names and sizes."""

import json
import shutil
import sys

import pytest
from PIL import Image

from aqt import InputError
from aqt.data.catalog import load_labelled

SIZE = (40, 20)


def files_of(root, names, images=""):
    entries = [{"id": number, "file_name": str(name)} for number, name in enumerate(names)]
    coco = {"images": entries, "annotations": [], "categories": [{"id": 1, "name": "car"}]}
    (root / "labels.json").write_text(json.dumps(coco))
    return [record["file_name"] for record in load_labelled(str(root / "labels.json"), str(images)).records]


@pytest.mark.parametrize("name", ["night/2.jpg", "/old/night/2.jpg", r"C:\old\night\2.jpg"])
def test_a_missing_image_is_not_taken_from_another_folder(make_tree, name):
    root = make_tree(dict.fromkeys(["day/1.jpg", "day/2.jpg", "night/1.jpg"], SIZE))
    with pytest.raises(InputError, match=r"2\.jpg is not in"):
        files_of(root, ["night/1.jpg", name])


def test_a_whole_path_that_exists(make_tree):
    root = make_tree({"disk/1.png": SIZE, "set/other.png": SIZE})
    original, copy = root / "disk/1.png", root / "set/1.png"
    assert files_of(root / "set", [original]) == [str(original)]
    shutil.copy(original, copy)
    assert files_of(root / "set", [original]) == [str(copy)]
    Image.new("RGB", SIZE, "grey").save(copy)
    with pytest.raises(InputError, match=f"could be {original} or {copy}"):
        files_of(root / "set", [original])
    for file in (original, copy):
        assert files_of(root / "set", [original], file.parent) == [str(file)]


def calls_to_find(root, names):
    """How many function calls it takes, which unlike a time does not depend on the machine."""
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        found = files_of(root, [f"/old/{name}" for name in names])
    finally:
        sys.setprofile(None)
    assert found == [str(root / "moved" / name) for name in names]
    return len(calls)


@pytest.mark.parametrize("pattern", ["video{}/1.jpg", "video{}/img1/1.jpg", "frames/{}.jpg"])
def test_finding_stale_paths_takes_linear_time(make_tree, pattern):
    calls = []
    for count in (40, 160):
        names = [pattern.format(number) for number in range(count)]
        root = make_tree({f"{count}/moved/{name}": SIZE for name in names})
        calls.append(calls_to_find(root / str(count), names))
    assert calls[1] < 4.4 * calls[0]
