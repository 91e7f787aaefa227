"""Where the adversarial queries look.

Shapes: T tokens of all levels, Q object queries.
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.evaluation import inference_context
from detectron2.structures import Instances
from matplotlib import colormaps
from PIL import Image, ImageOps
from torch import Tensor

from aqt.adaptation import InstanceAlignment, SpaceAlignment
from aqt.data.images.reading import read_image
from aqt.layers.grid import Size, TokenGrid
from aqt.meta_arch import AdaptiveDetector
from aqt.visualization.colours import WHITE, nth_colour
from aqt.visualization.detections import draw_labelled, scaled_size
from aqt.visualization.figure import Figure, Panel, panel_scale
from aqt.visualization.inspection import NamedModel

ATTENDED_BOXES = 5
LEAST_PEAK = 10  # times the mean, for the brightest colour. Even attention would otherwise glow everywhere.


def has_attention(model: AdaptiveDetector) -> bool:
    return any(isinstance(adapter, SpaceAlignment | InstanceAlignment) for adapter in model.adapters.values())


@torch.no_grad()
def attention_figure(named: NamedModel, file: str, threshold: float | None = None) -> Figure:
    """The image, the space query's map for each encoder layer, and the boxes that the instance query reads most."""
    image, seen = read_image(file), named.inspect(file)
    plain = Image.fromarray(image).resize(scaled_size(image, panel_scale(*image.shape[:2])))
    panels = [Panel("image", plain)]
    with inference_context(named.model):
        for adapter in named.model.adapters.values():
            if isinstance(adapter, SpaceAlignment):
                for layer, weights in enumerate(adapter.attention(seen.features)[0], 1):
                    density = attention_map(weights.cpu(), seen.features.grid, (plain.height, plain.width))
                    title = f"space query, layer {layer}: peak is {density.max():.1f} times the mean"
                    panels.append(Panel(title, _overlay(plain, density)))
            elif isinstance(adapter, InstanceAlignment):
                weights = adapter.attention(seen.features)[0].mean(dim=0).cpu()
                panels.append(
                    _attended(image, seen.queries, weights, named.model.class_names, named.model.threshold(threshold))
                )
    return Figure(Path(file).name, panels, columns=2 if len(panels) == 4 else 3)


def attention_map(weights: Tensor, grid: TokenGrid, size: Size) -> np.ndarray:
    """The weights [T] of the first image's tokens, as a map of `size` over that image. Even attention is 1."""
    density = torch.zeros(size)
    levels = zip(grid.split(weights[None]), grid.level_shapes, grid.unpadded[0].long().tolist(), strict=True)
    for level, shape, (columns, rows) in levels:
        # A cell's weight is spread over its area, so that a coarse level counts for no more than its share.
        cells = level.reshape(shape)[:rows, :columns] * (rows * columns)
        density += F.interpolate(cells[None, None], size, mode="bilinear")[0, 0]
    return density.numpy()


def _overlay(image: Image.Image, density: np.ndarray) -> Image.Image:
    # Attention has a few tall peaks. The root keeps the rest visible beside them.
    heat = colormaps["inferno"](np.sqrt(density / max(density.max(), LEAST_PEAK)), bytes=True)[..., :3]
    # Fog and night would leave too little of the scene to see under it.
    return Image.blend(ImageOps.autocontrast(image.convert("L"), cutoff=1).convert("RGB"), Image.fromarray(heat), 0.6)


def _attended(
    image: np.ndarray, queries: Instances, weights: Tensor, class_names: list[str], threshold: float
) -> Panel:
    """`weights` is [Q]. A label's percentage is its query's share of the attention, not a score."""
    shares, best = weights.topk(min(ATTENDED_BOXES, len(weights)))
    labels, colours = [], []
    for share, query in zip(shares.tolist(), best.tolist(), strict=True):
        index, is_object = int(queries.pred_classes[query]), queries.scores[query] >= threshold
        labels.append(f"{class_names[index] if is_object else 'no object'} {share:.1%}")
        colours.append(nth_colour(index) if is_object else WHITE)
    boxes = queries.pred_boxes.tensor[best].numpy()
    picture = draw_labelled(image, boxes, labels, colours, panel_scale(*image.shape[:2]))
    return Panel(f"instance query: shares of attention (even is {1 / len(weights):.1%})", picture)
