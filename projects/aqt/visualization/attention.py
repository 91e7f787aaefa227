"""Draws where the adversarial queries look.

Shapes: T tokens of all levels, Q object queries.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.structures import Instances
from matplotlib import colormaps
from PIL import Image, ImageOps
from torch import Tensor

from aqt.layers.grid import Size, TokenGrid
from aqt.visualization.colours import WHITE, nth_colour
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Panel, panel_scale

ATTENDED_BOXES = 5
LEAST_PEAK = 10  # times the mean, for the brightest colour. Even attention would otherwise glow everywhere.


def attention_map(weights: Tensor, grid: TokenGrid, size: Size) -> np.ndarray:
    """The weights [T] of the first image's tokens, as a map of `size` over that image. Even attention is 1."""
    density = torch.zeros(size)
    levels = zip(grid.split(weights[None]), grid.level_shapes, grid.unpadded[0].long().tolist(), strict=True)
    for level, shape, (columns, rows) in levels:
        # A cell's weight is spread over its area, so that a coarse level counts for no more than its share.
        cells = level.reshape(shape)[:rows, :columns] * (rows * columns)
        density += F.interpolate(cells[None, None], size, mode="bilinear")[0, 0]
    return density.numpy()


def space_panel(picture: Image.Image, weights: Tensor, grid: TokenGrid, layer: int) -> Panel:
    """Draw the space query's attention `weights` [T] in one encoder layer as a heat map over the picture."""
    density = attention_map(weights, grid, (picture.height, picture.width))
    title = f"space query, layer {layer}: peak is {density.max():.1f} times the mean"
    return Panel(title, _overlay(picture, density))


def _overlay(image: Image.Image, density: np.ndarray) -> Image.Image:
    # Attention has a few tall peaks. The root keeps the rest visible beside them.
    heat = colormaps["inferno"](np.sqrt(density / max(density.max(), LEAST_PEAK)), bytes=True)[..., :3]
    # Fog and night would leave too little of the scene to see under it.
    return Image.blend(ImageOps.autocontrast(image.convert("L"), cutoff=1).convert("RGB"), Image.fromarray(heat), 0.6)


def instance_panel(
    image: np.ndarray, queries: Instances, weights: Tensor, class_names: Sequence[str], is_object: Tensor
) -> Panel:
    """Draw the object queries that have most of the instance query's attention `weights` [Q].

    A label's percentage is the share of the attention. `is_object` [Q] says which queries get a class.
    """
    shares, best = weights.topk(min(ATTENDED_BOXES, len(weights)))
    labels, colours = [], []
    for share, query in zip(shares.tolist(), best.tolist(), strict=True):
        name, colour = "no object", WHITE
        if is_object[query]:
            index = int(queries.pred_classes[query])
            name, colour = class_names[index], nth_colour(index)
        labels.append(f"{name} {share:.1%}")
        colours.append(colour)
    boxes = queries.pred_boxes.tensor[best].numpy()
    picture = draw_labelled(image, boxes, labels, colours, panel_scale(*image.shape[:2]))
    return Panel(f"instance query: shares of attention (even is {1 / len(weights):.1%})", picture)
