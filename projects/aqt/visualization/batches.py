"""Draws a training step's images, as the model gets them."""

from collections.abc import Sequence

import numpy as np

from aqt.data.streams import Sample
from aqt.visualization.colours import WHITE, nth_colour
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Figure, Panel, panel_scale


def batch_figure(
    name: str, batch: Sequence[Sample], class_names: Sequence[str], mean_colour: Sequence[float]
) -> Figure:
    """Draw each image with its labels or pseudo-labels, padded to the largest of its domain.

    A model pads with zeros after normalising, which is its `mean_colour`, RGB in 0..255.
    """
    source = [sample for sample in batch if not sample.get("is_target")]
    target = [sample for sample in batch if sample.get("is_target")]
    panels = []
    for domain in filter(None, (source, target)):
        for sample, image in zip(domain, _padded(domain, mean_colour), strict=True):
            panels.append(_panel(sample, image, class_names))
    return Figure(name, panels, columns=min(max(len(source), 2), 4))


def _padded(batch: Sequence[Sample], colour: Sequence[float]) -> np.ndarray:
    """The images as one uint8 array [B, H, W, 3]."""
    height, width = np.max([sample["image"].shape[1:] for sample in batch], axis=0)
    padded = np.full((len(batch), height, width, 3), np.round(colour).clip(0, 255), np.uint8)
    for canvas, sample in zip(padded, batch, strict=True):
        image = sample["image"].permute(1, 2, 0).cpu().numpy()
        canvas[: image.shape[0], : image.shape[1]] = image
    return padded


def _panel(sample: Sample, image: np.ndarray, class_names: Sequence[str]) -> Panel:
    title, boxes, labels, colours = "target", np.zeros((0, 4)), [], []
    if not sample.get("is_target"):
        instances = sample["instances"]
        title, boxes = f"source: {len(instances)} labelled", instances.gt_boxes.tensor.numpy()
        for index in instances.gt_classes.tolist():
            labels.append(class_names[index])
            colours.append(nth_colour(index))
    elif "pseudo_labels" in sample:
        found = sample["pseudo_labels"]
        title = f"target: {int((~found.doubtful).sum())} pseudo-labelled, {int(found.doubtful.sum())} doubtful (white)"
        boxes = found.gt_boxes.tensor.numpy()
        for index, score, doubtful in zip(found.gt_classes.tolist(), found.scores, found.doubtful, strict=True):
            label, colour = "", WHITE
            if not doubtful:
                label, colour = f"{class_names[index]} {score:.0%}", nth_colour(index)
            labels.append(label)
            colours.append(colour)
    return Panel(title, draw_labelled(image, boxes, labels, colours, panel_scale(*image.shape[:2])))
