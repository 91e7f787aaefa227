"""A name finds its own image or none: frames of videos, and foggy copies, share names and sizes."""

import json
import shutil

import pytest
from PIL import Image

from aqt import InputError
from aqt.data.catalog import load_labelled
from aqt.data.readers import locate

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


def test_a_frame_is_not_compared_with_those_of_every_video(make_tree, monkeypatch):
    names, compared = [f"video{number}/1.jpg" for number in range(30)], []
    root = make_tree(dict.fromkeys(names, SIZE))
    monkeypatch.setattr(locate, "_shared_folders", lambda *pair: compared.append(pair) or 0)
    assert files_of(root, [f"/old/{name}" for name in names]) == [str(root / name) for name in names]
    assert len(compared) < 2 * len(names)
