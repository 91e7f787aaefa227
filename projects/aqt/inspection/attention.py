"""Runs a model's space and instance queries on an image, to show where they look."""

from pathlib import Path

import torch
from detectron2.evaluation import inference_context
from PIL import Image

from aqt.adaptation import InstanceAlignment, SpaceAlignment
from aqt.data.images.reading import read_image
from aqt.inspection.models import NamedModel
from aqt.meta_arch import AdaptiveDetector
from aqt.visualization.attention import instance_panel, space_panel
from aqt.visualization.detections import scaled_size
from aqt.visualization.figure import Figure, Panel, columns_for, panel_scale


def has_attention(model: AdaptiveDetector) -> bool:
    """Whether the model has a space or an instance query, whose attention can be drawn."""
    return any(isinstance(adapter, SpaceAlignment | InstanceAlignment) for adapter in model.adapters.values())


@torch.no_grad()
def attention_figure(named: NamedModel, file: str, threshold: float | None = None) -> Figure:
    """The image, the space query's map for each encoder layer, and the boxes that the instance query reads most."""
    model, image = named.model, read_image(file)
    detections, queries, features = named.inspect(file)
    plain = Image.fromarray(image).resize(scaled_size(image, panel_scale(*image.shape[:2])))
    panels = [Panel("image", plain)]
    with inference_context(model):
        for adapter in model.adapters.values():
            if isinstance(adapter, SpaceAlignment):
                for layer, weights in enumerate(adapter.attention(features)[0], 1):
                    panels.append(space_panel(plain, weights.cpu(), features.grid, layer))
            elif isinstance(adapter, InstanceAlignment) and queries is not detections:  # It needs the queries' boxes.
                weights = adapter.attention(features)[0].mean(dim=0).cpu()
                is_object = model.is_confident(queries, threshold)
                panels.append(instance_panel(image, queries, weights, model.class_names, is_object))
    return Figure(Path(file).name, panels, columns_for(panels))
