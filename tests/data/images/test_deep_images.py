"""Images of more than 8 bits: every container gives its values, and one rule scales them."""

import re
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from aqt.data.images.bit_depth import to_8_bits
from aqt.data.images.reading import read_image, upright_rgb
from aqt.runtime.errors import InputError

COLOUR = np.random.default_rng(0).integers(0, 256, (48, 64, 3))
GREY = COLOUR[..., 0]


def as_rgb(picture):
    return picture if picture.ndim == 3 else np.dstack([picture] * 3)


def with_faulty_pixels(values):
    values = values.copy()
    values[0, :2], values[1, :2] = 65535, 0
    return values


SCENES = {
    "16 bits": (GREY * 257, GREY),
    "16 bits, dim": (GREY // 3 * 257, GREY // 3),
    "16 bits, foggy": ((150 + GREY // 3) * 257, 150 + GREY // 3),
    "14 bits": (GREY * 64 + 63, GREY),
    "12 bits": (GREY * 16, GREY),
    "12 bits, dim": (GREY // 3 * 16, GREY // 3),
    "10 bits": (GREY * 4, GREY),
    "8 bits, dark": (10 + GREY // 8, 10 + GREY // 8),
    "24 bits": (GREY << 16, GREY),
    "thermal": (7400 + GREY * 4, GREY),
    "centikelvin": (29000 + GREY * 10, GREY),
    "noise on a black level": (256 + GREY // 32, 63 + GREY // 32),
    "signed": (GREY * 16 - 1024, GREY),
    "black": (GREY * 0, GREY * 0),
    "white": (GREY * 0 + 65535, GREY * 0 + 255),
    "colour, with a weak channel": (COLOUR // (1, 1, 8) * 16, COLOUR // (1, 1, 8)),
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_scale_follows_the_values(scene):
    values, expected = SCENES[scene]
    assert np.array_equal(to_8_bits(values), expected)


@pytest.mark.parametrize("scene", ["12 bits", "thermal", "8 bits, dark"])
def test_hot_and_dead_pixels_do_not_set_the_scale(scene):
    values, expected = SCENES[scene]
    assert np.array_equal(to_8_bits(with_faulty_pixels(values))[2:], expected[2:])


def test_the_function_in_the_docs_gives_the_same_pixels():
    page = (Path(__file__).parents[3] / "docs/images.md").read_text()
    documented = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], documented)
    random = np.random.default_rng(0)
    images = [with_faulty_pixels(values) for values, _ in SCENES.values()]
    for low, span in (2 ** random.uniform(0, 16, (200, 2))).astype(int):
        images.append(random.integers(low - 20, low + span, (300, 9)))
        images.append(images[-1].copy())
        images[-1][:3] = random.choice([0, 12000, 65535])
    for values in images:
        assert np.array_equal(documented["to_rgb"](values), as_rgb(to_8_bits(values)))


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(("factor", "offset"), [(257, 0), (16, 0), (4, 7400)])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".png", []),
        (".tif", []),
        (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1]),
        (".pnm", []),
        (".pnm", [cv2.IMWRITE_PXM_BINARY, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_every_container_gives_the_same_pixels(tmp_path, picture, factor, offset, suffix, options):
    values, path = (picture * factor + offset).astype(np.uint16), tmp_path / f"image{suffix}"
    cv2.imwrite(path, values[..., ::-1] if values.ndim == 3 else values, options)
    assert np.array_equal(read_image(path), as_rgb(picture))
    with Image.open(path) as image:
        for _ in range(2):
            assert np.array_equal(upright_rgb(image), as_rgb(picture))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


@pytest.mark.parametrize(("picture", "colour_type"), [(GREY, 4), (COLOUR, 6)])
def test_an_opaque_alpha_channel_does_not_set_the_scale(tmp_path, picture, colour_type):
    rows = np.dstack([picture * 16, GREY * 0 + 65535]).astype(">u2")
    header = b"IHDR" + struct.pack(">IIBBBBB", 64, 48, 16, colour_type, 0, 0, 0)
    body = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in (header, body, b"IEND"):
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "image.png").write_bytes(content)
    assert np.array_equal(read_image(tmp_path / "image.png"), as_rgb(picture))


@pytest.mark.parametrize("maximum", [1023, 2047, 4095, 1000])
def test_a_pgm_file_s_stated_maximum_is_white(tmp_path, maximum):
    values = np.round(GREY / 255 * maximum).astype(">u2")
    (tmp_path / "image.pgm").write_bytes(b"P5 64 48 %d\n" % maximum + values.tobytes())
    assert np.abs(read_image(tmp_path / "image.pgm")[..., 0] - GREY).max() <= 1


def write_tiff(path, values, *, photometric, planes=False, deflate=False, orientation=1):
    """Pillow and OpenCV cannot write all of these. The byte order and the type are those of `values`."""
    order, channels = values.dtype.str[0].replace("|", "<"), np.atleast_3d(values).shape[2]
    strips = [values[..., index].tobytes() for index in range(channels)] if planes else [values.tobytes()]
    strips = [zlib.compress(strip) for strip in strips] if deflate else strips
    lengths = [len(strip) for strip in strips]
    tags = {
        256: [values.shape[1]],
        257: [values.shape[0]],
        258: [8 * values.itemsize] * channels,
        259: [8 if deflate else 1],
        262: [photometric],
        273: [8 + sum(lengths[:index]) for index in range(len(strips))],
        274: [orientation],
        277: [channels],
        279: lengths,
        284: [2 if planes else 1],
        339: [2 if values.dtype.kind == "i" else 1],
    }
    body, entries = b"".join(strips), b""
    for tag, numbers in tags.items():
        packed = struct.pack(f"{order}{len(numbers)}H", *numbers)
        if len(packed) > 4:
            body, packed = body + packed, struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI4s", tag, 3, len(numbers), packed)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    path.write_bytes(header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))
    return path


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (((255 - GREY) * 257).astype("<u2"), {"photometric": 0}, GREY),
        (((255 - GREY) * 16).astype(">u2"), {"photometric": 0}, GREY),
        ((255 - GREY).astype("u1"), {"photometric": 0}, GREY),
        (GREY.astype("<i4"), {"photometric": 1}, GREY),
        ((GREY << 24).astype("<u4"), {"photometric": 1}, GREY),
        ((GREY * 16 - 1024).astype("<i2"), {"photometric": 1}, GREY),
        ((COLOUR * 16).astype(">u2"), {"photometric": 2, "orientation": 8}, np.rot90(COLOUR)),
        ((COLOUR * 257).astype("<u2"), {"photometric": 2, "planes": True}, COLOUR),
    ],
)
def test_kinds_of_tiff(tmp_path, values, options, expected, deflate):
    path = write_tiff(tmp_path / "image.tif", values, deflate=deflate, **options)
    assert np.array_equal(read_image(path), as_rgb(expected))


def test_12_bits_in_separate_planes_are_exact_or_refused(tmp_path):
    values, path = (COLOUR * 16).astype("<u2"), tmp_path / "image.tif"
    assert np.array_equal(read_image(write_tiff(path, values, photometric=2, planes=True)), COLOUR)
    with pytest.raises(InputError, match="separate planes"):
        read_image(write_tiff(path, values, photometric=2, planes=True, deflate=True))


@pytest.mark.parametrize(
    ("black", "span", "stray", "place"),
    [
        (7400, 600, 12000, np.s_[:8, :40]),  # a hot engine
        (7400, 600, 0, np.s_[:1]),  # a row of telemetry
        (29300, 1000, 0, np.s_[:3]),  # a black border
        (0, 4095, 65535, np.s_[:8]),  # fill
    ],
)
def test_a_small_region_far_outside_the_scene_does_not_flatten_it(black, span, stray, place):
    clean = np.tile(np.linspace(black, black + span, 320), (256, 1)).astype(np.uint16)
    spoiled = clean.copy()
    spoiled[place] = stray
    scene, expected = (to_8_bits(values)[8:].astype(int) for values in (spoiled, clean))
    assert abs(scene - expected).max() <= 1 and np.ptp(scene) >= 254
