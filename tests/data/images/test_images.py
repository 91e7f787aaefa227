import numpy as np
import pytest
from PIL import Image, ImageOps

from aqt.data.images.reading import find_files, image_size, read_image
from aqt.runtime.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("mode", "suffix", "colour", "expected"),
    [
        ("RGB", ".png", (200, 100, 50), (200, 100, 50)),
        ("RGBA", ".png", (200, 100, 50, 7), (200, 100, 50)),
        ("P", ".png", (200, 100, 50), (200, 100, 50)),
        ("L", ".png", 90, (90, 90, 90)),
        ("LA", ".png", (90, 3), (90, 90, 90)),
        ("1", ".png", 1, (255, 255, 255)),
        ("I;16", ".png", 90 * 257, (90, 90, 90)),
        ("I;16", ".tif", 90 * 257, (90, 90, 90)),
        ("CMYK", ".jpg", (55, 155, 205, 0), (200, 100, 50)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, suffix, colour, expected):
    Image.new(mode, (10, 6), colour).save(path := tmp_path / f"image{suffix}")
    pixels = read_image(path)
    assert pixels.shape == (6, 10, 3) and pixels.dtype == np.uint8 and pixels.flags.writeable
    assert np.abs(pixels.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(path := tmp_path / f"image{suffix}", exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read_image(path), expected)
    assert image_size(path) == expected.shape[1::-1] == ((6, 10) if orientation > 4 else (10, 6))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("damaged", [b"II*\0\x08", b"garbage, and no header"])
def test_damaged_exif_data_is_ignored(tmp_path, suffix, damaged):
    for name, exif in (("clean", b""), ("damaged", b"Exif\0\0" + damaged)):
        Image.fromarray(PIXELS).save(tmp_path / f"{name}{suffix}", exif=exif, dpi=(72, 72))
    assert np.array_equal(read_image(tmp_path / f"damaged{suffix}"), read_image(tmp_path / f"clean{suffix}"))


def test_unreadable_files_are_named(tmp_path):
    Image.fromarray(PIXELS.repeat(20, 0).repeat(20, 1)).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1500])
    (tmp_path / "text.jpg").write_text("not an image")
    (tmp_path / "huge.ppm").write_text("P6 50000 50000 255 ")
    Image.new("F", (4, 4)).save(tmp_path / "float.tif")
    for name in ("cut.jpg", "text.jpg", "absent.jpg", "huge.ppm", "float.tif"):
        with pytest.raises(InputError, match=name):
            read_image(tmp_path / name)


def test_find_files_skips_junk_and_survives_a_loop_of_links(make_tree):
    names = ["b.JPG", "a/c.png", ".DS_Store", "._b.jpg", "Thumbs.db", "__MACOSX/x.jpg", ".cache/y.jpg"]
    root = make_tree(dict.fromkeys(names, ""))
    (root / "a" / "loop").symlink_to(root)
    assert find_files(root) == [root / "a/c.png", root / "b.JPG"]


@pytest.mark.parametrize("suffix", [".jfif", ".gif", ".avif"])
def test_web_formats_are_found_and_read(tmp_path, suffix):
    Image.new("RGB", (10, 6), (200, 100, 50)).save(path := tmp_path / f"image{suffix}")
    assert find_files(tmp_path) == [path] and image_size(path) == (10, 6)
    assert np.abs(read_image(path).astype(int) - (200, 100, 50)).max() <= 3


@pytest.mark.parametrize("kind", ["GIF", "AVIF"])
def test_a_damaged_web_image_is_read_or_named(tmp_path, kind):
    Image.fromarray(PIXELS).save(path := tmp_path / "damaged", kind)
    whole = path.read_bytes()
    for place in range(0, len(whole), 5):
        for content in (whole[:place], whole[:place] + b"\x01\0\x01" + whole[place + 3 :]):
            path.write_bytes(content)
            try:
                read_image(path)
            except InputError as error:
                assert "damaged" in str(error)


def test_an_image_of_several_strips_is_whole(tmp_path):
    tall = np.random.default_rng(0).integers(0, 256, (2100, 11, 3), dtype=np.uint8)
    Image.fromarray(tall).save(tmp_path / "tall.bmp")
    assert np.array_equal(read_image(tmp_path / "tall.bmp"), tall)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_turned_grey_tiff_is_upright(tmp_path, compression, dtype, orientation, quarter_turns):
    grey, path = PIXELS[..., 0], tmp_path / "image.tif"
    Image.fromarray(grey.astype(dtype)).save(path, tiffinfo={0x0112: orientation}, compression=compression)
    upright = np.rot90(grey, quarter_turns)
    assert np.array_equal(read_image(path)[..., 0], upright) and image_size(path) == upright.shape[::-1]


PREDICTED = '[\n{"file_name": "a.jpg", "category": "car", "score": 0.5, "bbox": [1.0, 2.0, 3.0, 4.0]}\n]\n'


@pytest.mark.parametrize(
    ("sign", "content", "name", "skipped"),
    [
        ("drawn_by_aqt.txt", "", "01_a.png", True),
        ("predictions.json", PREDICTED, "a.jpg", True),
        ("predictions.json", "[\n]\n", "a.jpg", True),
        ("predictions.json", PREDICTED, "b.jpg", False),  # moved beside the only b.jpg
        ("predictions.json", '[{"image_id": 1}]', "a.jpg", False),  # another program's
    ],
)
def test_what_aqt_drew_is_no_input(make_tree, sign, content, name, skipped):
    root = make_tree({"day/a.jpg": "", f"out/day/{name}": "", f"out/{sign}": content})
    picture = root / "out/day" / name
    assert find_files(root) == ([root / "day/a.jpg"] if skipped else [root / "day/a.jpg", picture])
    assert find_files(root, [".json", ".txt"]) == ([] if skipped else [root / "out" / sign])
    assert find_files(root / "out") == [picture]
