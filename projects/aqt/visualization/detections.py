"""Draws boxes on images, with one fixed colour for each class."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from detectron2.structures import Instances
from detectron2.utils.visualizer import VisImage, Visualizer
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from PIL import Image

from aqt.visualization.colours import Colour, nth_colour
from aqt.visualization.fonts import legible


def draw_boxes(image: np.ndarray, instances: Instances, class_names: Sequence[str], scale: float = 1.0) -> Image.Image:
    """Draw `pred_boxes` with `pred_classes` and any `scores` on an RGB [H, W, 3] image, enlarged by `scale`."""
    classes = instances.pred_classes.tolist()
    labels = [class_names[index] for index in classes]
    if instances.has("scores"):
        labels = [f"{label} {score:.0%}" for label, score in zip(labels, instances.scores.tolist(), strict=True)]
    boxes = instances.pred_boxes.tensor.cpu().numpy()
    return draw_labelled(image, boxes, labels, [nth_colour(index) for index in classes], scale, tidy=False)


def draw_labelled(
    image: np.ndarray,
    boxes: np.ndarray,
    labels: Sequence[str],
    colours: Sequence[Colour],
    scale: float,
    tidy: bool = True,
) -> Image.Image:
    """Draw XYXY `boxes` [N, 4], each with its own text and colour, on an RGB [H, W, 3] image enlarged by `scale`.

    The boxes are in the pixels of the given image.
    `tidy` is for small pictures: the lines are opaque, and no label covers another or leaves the picture.
    """
    size = scaled_size(image, scale)
    visualizer, renderer = _canvas(*size)
    axes = visualizer.overlay_instances(boxes=boxes * scale, labels=list(labels), assigned_colors=list(colours)).ax
    for label in axes.texts:
        text, font = legible(label.get_text())
        # Between two dollar signs, Matplotlib would read a name as a formula.
        label.set(text=text, parse_math=False)
        label.get_fontproperties().set_file(font)
    if tidy:
        for patch in axes.patches:
            patch.set(alpha=1, linewidth=1.44)  # two whole pixels
        _spread_labels(list(axes.texts), renderer)
    # The pixels go straight into the buffer. Matplotlib's resampling of them would take most of the time.
    buffer = np.asarray(renderer.buffer_rgba())
    buffer[..., :3] = image if scale == 1 else Image.fromarray(image).resize(size)
    buffer[..., 3] = 255
    for artist in [*axes.patches, *axes.texts]:
        artist.draw(renderer)
        artist.remove()
    return Image.frombytes("RGB", size, renderer.buffer_rgba(), "raw", "RGBX")


def scaled_size(image: np.ndarray, scale: float) -> tuple[int, int]:
    """The (width, height) of an image [H, W, 3] that is enlarged by `scale`. No side is 0."""
    return max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)


def _spread_labels(labels: Sequence[Text], renderer: RendererAgg) -> None:
    """Move labels into the picture and off each other. One with no room, there or one line further, is hidden."""
    taken: list[Bbox] = []
    for label in labels:
        if not label.get_text():
            continue
        label.set_fontsize(9)
        extent = label.get_window_extent(renderer).padded(1)  # y points up
        inward_x = min(renderer.width - extent.x1, 0)
        inward_y = max(-extent.y0, 0)
        next_line = extent.height if extent.y0 < extent.height else -extent.height
        for up in (inward_y, inward_y + next_line):
            moved = extent.translated(inward_x, up)
            if not moved.count_overlaps(taken):
                x, y = label.get_position()
                label.set_position((x + inward_x, y - up))
                taken.append(moved)
                break
        else:
            label.set_visible(False)


class _AxesOnly(VisImage):
    """Detectron2's drawing surface without the image, of which Matplotlib would make several large copies."""

    def reset_image(self, img: np.ndarray) -> None:
        self.ax.set(xlim=(0, self.width), ylim=(self.height, 0))


@lru_cache(maxsize=1)
def _canvas(width: int, height: int) -> tuple[Visualizer, RendererAgg]:
    """An empty Visualizer and a buffer for it, kept for the next image. So only one thread may draw."""
    visualizer = Visualizer(np.zeros((1, 1, 3), np.uint8))
    visualizer.output = _AxesOnly(np.empty((height, width, 0)))  # With no channels, the array is only a size.
    visualizer._default_font_size = max(np.sqrt(height * width) // 90, 10)  # as it chooses for an image of this size
    return visualizer, RendererAgg(width, height, visualizer.output.dpi)
