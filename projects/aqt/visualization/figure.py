"""A figure is a list of titled pictures. A page lays them out itself, and `to_image` does it for a file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from aqt.runtime.atomic import open_atomically
from aqt.visualization.fonts import legible

_TITLE_HEIGHT, _FONT_SIZE, _GAP = 28, 16, 4
_PANEL_PIXELS = 560 * 320  # Detectron2's labels have a fixed size, which suits this area.


class Panel(NamedTuple):
    """One picture of a figure, with its title."""

    title: str
    picture: Image.Image


@dataclass
class Figure:
    """Several panels that belong together, such as two models' detections in one image."""

    name: str  # what it shows, such as an image's file name
    panels: list[Panel]
    columns: int = 3

    def to_image(self) -> Image.Image:
        """Lay the panels out in rows, each under its title."""
        width = max(panel.picture.width for panel in self.panels) + _GAP
        height = max(panel.picture.height for panel in self.panels) + _TITLE_HEIGHT
        columns = min(self.columns, len(self.panels))
        sheet = Image.new("RGB", (columns * width - _GAP, math.ceil(len(self.panels) / columns) * height), "white")
        for index, (title, picture) in enumerate(self.panels):
            left, top = index % columns * width, index // columns * height
            sheet.paste(_title(title, width - _GAP), (left, top))
            sheet.paste(picture, (left, top + _TITLE_HEIGHT))
        return sheet


def columns_for(panels: Sequence[Panel]) -> int:
    """How many columns suit these panels: three, but four panels make a square."""
    return 2 if len(panels) == 4 else 3


def panel_scale(height: int, width: int) -> float:
    """The factor that enlarges or shrinks an image of this size to a panel's area."""
    return math.sqrt(_PANEL_PIXELS / (height * width))


def save_figures(figures: Iterable[Figure], folder: Path) -> list[Path]:
    """Write each figure into `folder` as `<number>_<name>.png`, and return the paths."""
    paths = []
    for number, figure in enumerate(figures, 1):
        path = folder / f"{number:02}_{Path(figure.name).stem[:50]}.png"
        with open_atomically(path) as file:
            figure.to_image().save(file, "PNG")
        paths.append(path)
    return paths


def _title(title: str, width: int) -> Image.Image:
    """A long title is set smaller, and then cut, so that it stays over its own panel."""
    text, file = legible(title)
    length = ImageFont.truetype(file, _FONT_SIZE).getlength(text)
    font = ImageFont.truetype(file, max(min(_FONT_SIZE, int(_FONT_SIZE * (width - 8) / (length + 1))), 10))
    strip = Image.new("RGB", (width, _TITLE_HEIGHT), "white")
    ImageDraw.Draw(strip).text((4, _TITLE_HEIGHT / 2), text, "black", font, anchor="lm")
    return strip
