"""Inputs past a limit are refused by name, in a process with little memory and time."""

import io
import json
import multiprocessing
import os
import re
import resource
import struct
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import aqt
from aqt.data.benchmarks.bdd100k import read_frames
from aqt.data.catalog import list_images, load_labelled
from aqt.data.images.reading import image_size, read_image
from aqt.data.transforms.augmentation import Mapper, resize
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from tests.conftest import REPOSITORY

YOLO = {"data.yaml": "names: [car]", "images/a.jpg": (100, 50), "labels/a.txt": "0 .5 .5 .2 .2"}
SECRET = "hunter2"


def cap():
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 256 * limits.MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def refusal(read, path):
    """The message of the InputError, with 256 MiB and ten seconds of CPU to spare."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), cap) as pool, pytest.raises(InputError) as error:
        pool.submit(read, str(path)).result()
    assert len(str(error.value)) < 1000
    return str(error.value)


def bdd100k(path):
    return read_frames(Path(path), "", ["daytime"])


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(10**6)))


@pytest.mark.parametrize(
    ("size", "resized"), [((7728, 5184), (95, 64)), ((16, 16), (64, 64)), ((2000, 100), (200, 10))]
)
def test_large_tiny_and_long_images_work(tmp_path, size, resized):
    Image.new("L", size, 90).save(path := tmp_path / "a.jpg")
    image = Mapper(augmentations=[resize(short_sides=[64], max_long_side=200)])({"file_name": path})["image"]
    assert image_size(path) == size and image.shape == (3, *resized[::-1]) and (image == 90).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("size", "message"),
    [
        ((60000, 60000), "exceeds limit"),
        ((60000, 1), "thinner than the limit"),
        ((13000, 13000), "not enough memory|is truncated"),
    ],
)
def test_image_bombs(tmp_path, size, message):
    (path := tmp_path / "a.png").write_bytes(png_header(*size))
    # A forked process may inherit enough free heap for the largest, and then finds that its pixels are missing.
    assert re.search(message, said := refusal(read_image, path)) and "a.png" in said


def test_the_pixel_limit_holds_where_pillow_s_is_off(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    (path := tmp_path / "a.png").write_bytes(png_header(20000, 20000))
    assert "exceeds the limit" in refusal(read_image, path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cut_images(tmp_path, kind):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(whole := io.BytesIO(), kind)
    for length in range(0, whole.tell() - 40, 13):
        (path := tmp_path / "cut.jpg").write_bytes(whole.getvalue()[:length])
        with pytest.raises(InputError, match=r"cut\.jpg"):
            read_image(path)


@pytest.mark.parametrize(
    ("name", "limit", "read", "given"),
    [
        ("a.json", limits.COCO_BYTES, load_labelled, "a.json"),
        ("voc/a.xml", limits.IMAGE_LABELS_BYTES, load_labelled, "voc"),
        ("labels/a.txt", limits.IMAGE_LABELS_BYTES, load_labelled, ""),
        ("frames/a.json", limits.IMAGE_LABELS_BYTES, bdd100k, "frames"),
        ("ImageSets/Main/a.txt", limits.IMAGE_LIST_BYTES, load_labelled, "ImageSets/Main/a.txt"),
        ("labels/classes.txt", limits.SETTINGS_BYTES, load_labelled, "labels"),
        ("data.yaml", limits.SETTINGS_BYTES, load_labelled, ""),
        ("recipe.yaml", limits.SETTINGS_BYTES, aqt.get_config, "recipe.yaml"),
    ],
)
def test_files_that_are_too_large(make_tree, name, limit, read, given):
    root = make_tree(YOLO | {name: ""})
    os.truncate(root / name, limit + 1)
    assert f"{name}: larger than the limit" in refusal(read, root / given)


def test_a_file_without_an_end(make_tree):
    root = make_tree({"a.jpg": (100, 50)})
    (root / "a.xml").symlink_to("/dev/zero")
    assert "a.xml: not a regular file" in refusal(load_labelled, root)


def test_json_that_outgrows_the_memory(make_tree):
    root = make_tree({"a.json": ""})
    os.truncate(root / "a.json", limits.COCO_BYTES)
    assert "a.json: there is not enough memory" in refusal(load_labelled, root / "a.json")


def test_a_bdd100k_frame_that_is_too_long(make_tree):
    root = make_tree({"a.json": '[{"name": "' + "a" * limits.IMAGE_LABELS_BYTES + '"}]'})
    assert "a.json: entry 0 is longer than the limit" in refusal(bdd100k, root / "a.json")


@pytest.mark.parametrize(("read", "start"), [(load_labelled, '{"images": '), (bdd100k, '[{"labels": ')])
def test_deep_json(make_tree, read, start):
    assert "a.json: nested too deeply" in refusal(read, make_tree({"a.json": start + "[" * 10**6}) / "a.json")


def chain(line, count):
    return "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {line.replace('*', f'*a{n}')}\n" for n in range(count))


YAML_BOMBS = {
    "aliases": (chain("[*, *, *, *, *, *, *, *, *]", 12), "aliases expand past the limit"),
    "merges": (chain("{<<: [*, *, *, *, *, *, *, *, *]}", 12), "aliases expand past the limit"),
    "long text": (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 1000}]", "aliases expand past the limit"),
    "loop": ("a: &a [*a]", "nested too deeply"),
    "deep aliases": (chain("[*]", 100), "nested too deeply"),
    "deep": ("a: " + "[" * limits.NESTING * 2 + "]" * limits.NESTING * 2, "nested too deeply"),
    "very deep": ("- " * 10**5, "nested too deeply"),
}


@pytest.mark.parametrize("read", [load_labelled, aqt.get_config])
@pytest.mark.parametrize("bomb", YAML_BOMBS)
def test_yaml_bombs(make_tree, read, bomb):
    text, message = YAML_BOMBS[bomb]
    assert message in (said := refusal(read, make_tree({"a.yaml": text}) / "a.yaml")) and "a.yaml" in said


@pytest.mark.parametrize(("files", "times", "padding"), [(2000, 1, 0), (20, 10, 0), (3, 1, limits.MIB // 2)])
def test_too_many_bases(make_tree, files, times, padding):
    recipes = {f"{n}.yaml": f"_BASE_: {[f'{n + 1}.yaml'] * times}\n" + "#" * padding for n in range(files)}
    root = make_tree(recipes | {f"{files}.yaml": "SEED: 1"})
    assert "0.yaml and its _BASE_ files exceed the limit" in refusal(aqt.get_config, root / "0.yaml")


@pytest.mark.parametrize("value", ["-" * 10**5 + "1", "(" * 10**5, "1" + ":1" * 10**4, "9" * 10**5], ids=len)
def test_values_that_strain_a_parser(make_tree, value):
    assert "SEED takes a value like 42" in refusal(aqt.get_config, make_tree({"a.yaml": f"SEED: {value}"}) / "a.yaml")


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e12;</annotation>', "XML entities"),
        (f'<!DOCTYPE a [<!ATTLIST b c CDATA "{"x" * 10**6}">]><annotation>{"<b/>" * 10**5}', "XML entities"),
        ('<!DOCTYPE a [<!ENTITY % e SYSTEM "other.dtd"> %e;]><annotation>&name;</annotation>', "XML entities"),
        ('<!DOCTYPE a SYSTEM "other.dtd"><annotation>&name;</annotation>', "XML entities"),
        ("<annotation>" + "<a>" * 10**6, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_xml_bombs_and_entities(make_tree, text, message):
    root = make_tree({"a.xml": text, "other.dtd": f'<!ENTITY name "{SECRET}">'})
    assert f"a.xml: {message}" in refusal(load_labelled, root)


@pytest.mark.parametrize("name", ["private", "private.txt", "private.yaml"])
@pytest.mark.parametrize("content", [SECRET, f"token: {SECRET}", f"a: b: {SECRET}"])
@pytest.mark.parametrize(("read", "line"), [(load_labelled, "names: [car]\ntrain"), (aqt.get_config, "_BASE_")])
def test_yaml_cannot_have_another_file_quoted(make_tree, name, content, read, line):
    root = make_tree({name: content, "set/a.yaml": f"{line}: ../{name}"})
    with pytest.raises(InputError) as error:
        read(str(root / "set/a.yaml"))
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("read", [load_labelled, list_images, aqt.get_config])
@pytest.mark.parametrize("name", ["absent", "empty", "~nobody-here/a.yaml", "x" * 5000], ids=len)
def test_missing_and_empty_places(tmp_path, monkeypatch, read, name):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    with pytest.raises(InputError, match=name[:100]) as error:
        read(name)
    assert len(str(error.value)) < 500


@pytest.mark.parametrize(
    ("name", "text", "read", "given"),
    [
        ("a.json", json.dumps({"images": [], "annotations": [], "categories": []}), load_labelled, "a.json"),
        ("a.json", json.dumps([{"name": "a.jpg", "labels": []}]), bdd100k, "a.json"),
        ("voc/a.xml", "<annotation><size/></annotation>", load_labelled, "voc"),
        ("data.yaml", "names: ['car']", load_labelled, "data.yaml"),
        ("a.yaml", "SOLVER: {STEPS: [1, 2]}", aqt.get_config, "a.yaml"),
        ("a.py", "train = dict(seed=1)", aqt.get_config, "a.py"),
    ],
)
def test_empty_and_cut_files(make_tree, name, text, read, given):
    # Most of these files are refused also when whole, for lack of images, so the message must name the cut.
    cut = f"{name}.*(cut off|not plain YAML)"
    for length, message in ((0, name), (len(text) * 2 // 3, cut), (len(text) - 1, cut)):
        with pytest.raises(InputError, match=message):
            read(str(make_tree({name: text[:length]}) / given))


def test_the_docs_state_the_limits():
    table = (REPOSITORY / "docs/datasets.md").read_text().partition("## Limits")[2]
    sizes = [f" {size // limits.MIB:,} MiB" for name, size in vars(limits).items() if name.endswith("_BYTES")]
    others = [f"{limits.IMAGE_PIXELS // 10**6} megapixels", f"1:{limits.IMAGE_SIDE_RATIO}"]
    others += [f"{limits.RECIPE_FILES} files", f"{limits.NESTING} levels"]
    assert [text for text in sizes + others if text not in table] == []
