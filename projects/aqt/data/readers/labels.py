"""What a reader makes of label files, before any image is looked at."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from yaml import YAMLError

from aqt.errors import InputError

MAX_JSON_BYTES = 2 * 2**30  # parsing takes several times as much memory


class Box(NamedTuple):
    class_name: str
    corners: list[float]  # x1, y1, x2, y2 as labelled: perhaps swapped, empty or outside the image
    crowd: bool = False
    area: float | None = None  # of the object's mask, where there is one


@dataclass
class ImageLabels:
    origin: str  # the file and entry, for messages
    file_name: str  # as the labels spell it
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, ...] = (0, 0)  # the stated width and height; 0 is unknown
    image_id: int | str | None = None


@dataclass
class Labels:
    class_names: list[str]
    images: list[ImageLabels]
    image_folders: list[Path]  # where the images may be, likeliest first; none if names are exact paths
    protocol: str
    relative: bool = False  # corners are fractions of the image's size


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn whatever a malformed file or entry raises into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{origin}: {error} is missing") from None
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror or error}") from None
    except UnicodeError:
        raise InputError(f"{origin}: not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}: cut off or not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{origin}: nested too deeply") from None
    except (TypeError, AttributeError) as error:
        raise InputError(f"{origin}: a value of the wrong type ({error})") from None
    except (ValueError, LookupError, ParseError, YAMLError) as error:
        raise InputError(f"{origin}: {' '.join(str(error).split())}") from None


def numbers(values: Iterable[Any], what: str) -> list[float]:
    """Finite floats from numbers or their spellings."""
    try:
        floats = [float(value) for value in values]
        if all(map(math.isfinite, floats)):
            return floats
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} must be finite numbers, not {values!r:.80}")


def flag(value: object, what: str) -> bool:
    """A yes-or-no field; absent means no."""
    spelling = str(value).strip().lower()
    if spelling in ("1", "1.0", "true"):
        return True
    if spelling in ("0", "0.0", "false", "", "none", "unspecified"):
        return False
    raise ValueError(f"{what} must be 0 or 1, not {value!r:.80}")


def text_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, after its origin for messages."""
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [(f"{path}, line {number}", line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_json(path: Path) -> Any:
    with reading(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"larger than {MAX_JSON_BYTES >> 30} GiB; split it or remove its masks")
        return json.loads(path.read_bytes())
