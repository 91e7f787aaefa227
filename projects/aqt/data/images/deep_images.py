"""Getting every bit out of an image with more than 8 bits a channel, of which Pillow would drop some."""

import io
import re
import sys

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

# Pillow's names for how 16-bit colour is stored: channels, then big-endian, little-endian or native byte order.
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|[RGBA]);16([BLN])")
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_GREY_WITH_ALPHA = "LA;16B"
_CAMERA_MAXIMA = (1023, 4095, 16383, 65535)


def deep_values(image: Image.Image) -> np.ndarray | None:
    """The integer values, [H, W] or [H, W, 3], of an image of more than 8 bits a channel. None for any other.

    Pillow holds colour in 8 bits, so a colour image counts as deep only until it has been loaded.
    """
    if isinstance(image, ImageFile.ImageFile) and image.tile:
        tile = image.tile[0]
        if tile.codec_name in ("ppm", "ppm_plain") and isinstance(tile.args, tuple) and tile.args[1] > 255:
            return _netpbm_values(image, maximum=tile.args[1])
        if _raw_mode(tile) == _GREY_WITH_ALPHA or _DEEP_COLOUR.fullmatch(_raw_mode(tile)):
            return _colour_values(image)
    if image.mode == "I" and _tiff_tag(image, TiffImagePlugin.SAMPLEFORMAT, default=(1,)) == (1,):
        return np.asarray(image).view(np.uint32)  # Pillow takes unsigned values for signed ones.
    return np.asarray(image) if image.mode.startswith("I") else None


def is_white_zero(image: Image.Image) -> bool:
    """Whether a TIFF file says that 0 is white. Pillow heeds that only up to 8 bits."""
    return _tiff_tag(image, TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0


def _tiff_tag(image: Image.Image, tag: int, default: object = None) -> object:
    """The tag's value, `default` if a TIFF file lacks it, and None for another format."""
    return image.tag_v2.get(tag, default) if isinstance(image, TiffImagePlugin.TiffImageFile) else None


def _raw_mode(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if tile.args and isinstance(tile.args, tuple) else tile.args)


def _file_content(image: ImageFile.ImageFile) -> bytes:
    if image.fp is None:
        raise ValueError("its file is closed")
    image.fp.seek(0)
    return image.fp.read()


def _colour_values(image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow keeps each value's upper byte. Told the opposite byte order, it keeps the lower one."""
    content = _file_content(image)

    def decode(raw_modes: list[str]) -> np.ndarray:
        with Image.open(io.BytesIO(content), formats=[str(image.format)]) as copy:  # The caller's stays unloaded.
            copy.seek(image.tell())
            for index, (tile, raw_mode) in enumerate(zip(copy.tile, raw_modes, strict=True)):
                arguments = (raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
                copy.tile[index] = tile._replace(args=arguments)
            return np.asarray(copy)

    stored = [_raw_mode(tile) for tile in image.tile]
    if stored == [_GREY_WITH_ALPHA]:  # Its four bytes a pixel pass through as four channels.
        return decode(["RGBA"]).view(">u2")[..., 0]
    values = decode(stored)[..., :3].astype(np.uint16)
    has_planes = _tiff_tag(image, TiffImagePlugin.PLANAR_CONFIGURATION) == 2
    # libtiff gives only the upper bytes of such a file, which is enough only if it uses all 16 bits.
    if has_planes and image.tile[0].codec_name == "libtiff" and values.max() < 64:
        raise ValueError("its 16-bit colours are compressed in separate planes; save it interleaved or uncompressed")
    values <<= 8
    values |= decode([mode[:-1] + _OTHER_BYTE_ORDER[mode[-1]] for mode in stored])[..., :3]
    return values


def _netpbm_values(image: ImageFile.ImageFile, maximum: int) -> np.ndarray:
    """The values of a PGM or PPM file whose header states this `maximum`."""
    tile = image.tile[0]
    body = _file_content(image)[tile.offset :]
    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    count = int(np.prod(shape))
    if tile.codec_name == "ppm_plain":
        values = np.array(re.sub(rb"#.*", b"", body).split()[:count], np.uint16)
    else:
        values = np.frombuffer(body, ">u2", min(count, len(body) // 2))
    if values.size < count:
        raise ValueError("the file is truncated")
    if maximum not in _CAMERA_MAXIMA:  # The values could not tell that this one is white.
        return values.reshape(shape).astype(np.uint32) * 65535 // maximum
    return values.reshape(shape)
