import json
import runpy
import zlib

import numpy as np
import pytest
from PIL import Image

from aqt.data.benchmarks import bdd_mini
from aqt.data.benchmarks.bdd100k import LABEL_FORMS
from aqt.data.benchmarks.fog import add_fog
from aqt.data.catalog import load_labelled
from aqt.data.formats.labels import ImageLabels
from aqt.data.images.reading import read_image
from aqt.runtime.errors import InputError
from tests.conftest import REPOSITORY

SIZES = {"day_train": 3, "day_val": 2, "night_train": 2, "night_val": 1}
CHOSEN = {
    "day_train": ["10-0", "8-0", "9-0"],
    "day_val": ["12-0", "13-0"],
    "night_train": ["4-1", "a-1"],
    "night_val": ["11-1"],
}


@pytest.fixture
def build(make_tree, tmp_path, monkeypatch):
    """Run the script on a download of 128x72 images, with labels of the given form."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))

    def build(form, *options, sizes=SIZES):
        person = "pedestrian" if form == "2020" else "person"
        boxes = [("car", 10, 5, 29.01, 6.5), (person, 120, 5, 140, 6.4), ("car", 1, 1, 8, 8), ("bus", 1, 1, 9, 9)]
        labels = [{"category": n, "box2d": dict(zip(("x1", "y1", "x2", "y2"), b, strict=True))} for n, *b in boxes]
        times = {f"{n // 3:x}-{n % 3}": ("daytime", "night", "dawn/dusk")[n % 3] for n in range(72)}
        frames = {name: {"name": f"{name}.jpg", "attributes": {"timeofday": time}} for name, time in times.items()}
        path = LABEL_FORMS[form].format(split="val")
        if form == "per-image":
            content = {f"{path}/{n}.json": f | {"name": n, "frames": [{"objects": labels}]} for n, f in frames.items()}
        else:
            content = {path: [frame | {"labels": labels} for frame in frames.values()]}
        make_tree({f"bdd100k/{name}": json.dumps(value) for name, value in content.items()})
        make_tree({f"bdd100k/images/100k/val/{name}.jpg": (128, 72) for name in frames})
        monkeypatch.setattr(bdd_mini, "SET_SIZES", sizes)
        monkeypatch.setattr("sys.argv", ["bdd_mini.py", *options])
        runpy.run_path(str(REPOSITORY / "datasets_prep/bdd_mini.py"), run_name="__main__")

    return build


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_every_form_of_labels_gives_the_same_folder(build, tmp_path, boxes_of, form):
    build(form)
    root = tmp_path / "bdd-mini"
    images = {folder.name: sorted(file.stem for file in folder.iterdir()) for folder in root.iterdir()}
    assert images.pop("annotations") == list(SIZES)
    assert images == CHOSEN | {"fog_train": CHOSEN["day_train"], "fog_val": CHOSEN["day_val"]}
    for name in images:
        dataset = load_labelled(str(root / f"annotations/{name.replace('fog', 'day')}.json"), str(root / name))
        assert dataset.class_names == ["car", "person"]
        expected = [("car", 40, 20, 120, 30), ("person", 480, 20, 512, 29.6), ("car", 4, 4, 36, 36)]
        assert boxes_of(dataset) == [expected] * len(images[name])
        first = dataset.records[0]
        assert [box["iscrowd"] for box in first["annotations"]] == [0, 1, 0]
        pixels = read_image(first["file_name"])
        assert pixels.shape == (288, 512, 3) and (pixels.mean() > 100) == name.startswith("fog")


def test_a_short_download_and_a_used_folder_are_refused(build, make_tree, tmp_path):
    with pytest.raises(SystemExit, match="night_val needs 300 images"):
        build("2020", sizes=SIZES | {"night_val": 300})
    assert not (tmp_path / "bdd-mini").exists()
    with pytest.raises(SystemExit, match="holds images already"):
        build("2020", "--output", str(make_tree({"used/a.jpg": (9, 9)}) / "used"))


def test_train_and_val_share_no_drive_and_ignore_the_order():
    images = [ImageLabels("", f"{n // 3:08x}-{n:08x}.jpg") for n in range(3900)]
    train, val = bdd_mini.choose_images(images, "train", 1000), bdd_mini.choose_images(images[::-1], "val", 300)
    assert (len(train), len(val)) == (1000, 300) and val == bdd_mini.choose_images(images, "val", 300)
    assert not {image.file_name[:8] for image in train} & {image.file_name[:8] for image in val}


def test_the_fog_never_changes():
    pixels = np.random.RandomState(0).randint(0, 256, (18, 32, 3)).astype(np.uint8)
    assert zlib.crc32(add_fog(pixels, seed=7).tobytes()) == 801462779


def test_fog_alone(make_tree):
    root = make_tree({"day/a.jpg": (32, 18), "day/b.jpg": (32, 18), "day/._a.jpg": "", "other/b.jpg": (32, 18)})
    bdd_mini.write_fog(root / "day", root / "fog")
    bdd_mini.write_fog(str(root / "other"), str(root / "other_fog"))
    assert (root / "fog/a.jpg").read_bytes() != (root / "fog/b.jpg").read_bytes()
    assert (root / "fog/b.jpg").read_bytes() == (root / "other_fog/b.jpg").read_bytes()
    for day, fog, message in (("day", "day", "a folder outside"), ("absent", "fog", "absent holds no")):
        with pytest.raises(InputError, match=message):
            bdd_mini.write_fog(root / day, root / fog)


def test_the_fog_is_that_of_the_published_results(shared_data):
    reference = runpy.run_path(str(shared_data / "bdd-mini/make_fog.py"))["add_fog"]
    for seed, file in enumerate(sorted((shared_data / "bdd-mini/day_val").glob("*.jpg"))[:3]):
        with Image.open(file) as image:
            assert np.array_equal(add_fog(read_image(file), seed), reference(image, seed))
