"""Boxes on images, with one fixed colour for each class."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from detectron2.structures import Instances
from detectron2.utils.visualizer import Visualizer
from matplotlib import colormaps
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image, ImageDraw, ImageFont

_TITLE_HEIGHT = 28
_GAP = 4


def draw_boxes(image: np.ndarray, instances: Instances, class_names: Sequence[str], scale: float = 1.0) -> Image.Image:
    """Draw `pred_boxes` with `pred_classes` and any `scores` on an RGB [H, W, 3] image, enlarged by `scale`."""
    classes = instances.pred_classes.tolist()
    # Between two dollar signs, Matplotlib would read a name as a formula.
    labels = [class_names[index].replace("$", r"\$") for index in classes]
    if instances.has("scores"):
        labels = [f"{label} {score:.0%}" for label, score in zip(labels, instances.scores.tolist(), strict=True)]
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    visualizer, renderer = _canvas(*size)
    axes = visualizer.overlay_instances(
        boxes=instances.pred_boxes.tensor.cpu().numpy() * scale,
        labels=labels,
        assigned_colors=[colormaps["tab10"](index % 10)[:3] for index in classes],
    ).ax
    # The pixels go straight into the buffer. Matplotlib's resampling of them would take most of the time.
    np.asarray(renderer.buffer_rgba())[:] = Image.fromarray(image).resize(size).convert("RGBA")
    for artist in [*axes.patches, *axes.texts]:
        artist.draw(renderer)
        artist.remove()
    return Image.frombytes("RGB", size, renderer.buffer_rgba(), "raw", "RGBX")


@lru_cache(maxsize=1)
def _canvas(width: int, height: int) -> tuple[Visualizer, RendererAgg]:
    """An empty Visualizer and a buffer for it, kept for the next image. So only one thread may draw."""
    visualizer = Visualizer(np.zeros((height, width, 3), np.uint8))
    # A figure lives until the garbage collector finds it, so it must own nothing large.
    visualizer.output.ax.images[0].remove()
    return visualizer, RendererAgg(width, height, visualizer.output.dpi)


def side_by_side(panels: Mapping[str, Image.Image]) -> Image.Image:
    """Pictures of one size in a row, each under its title."""
    width, height = next(iter(panels.values())).size
    sheet = Image.new("RGB", (len(panels) * (width + _GAP) - _GAP, height + _TITLE_HEIGHT), "white")
    font = ImageFont.load_default(18)
    for index, (title, panel) in enumerate(panels.items()):
        left = index * (width + _GAP)
        sheet.paste(panel, (left, _TITLE_HEIGHT))
        ImageDraw.Draw(sheet).text((left + width / 2, _TITLE_HEIGHT / 2), title, "black", font, anchor="mm")
    return sheet
