"""A training step's images, as the model gets them."""

from collections.abc import Sequence

import numpy as np

from aqt.data.loaders import Record
from aqt.meta_arch import AdaptiveDetector
from aqt.visualization.colours import WHITE, nth_colour
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Figure, Panel, panel_scale


def batch_figure(name: str, batch: Sequence[Record], model: AdaptiveDetector) -> Figure:
    """Each image with its labels or pseudo-labels, padded to the largest of its domain."""
    source = [sample for sample in batch if not sample.get("is_target")]
    target = [sample for sample in batch if sample.get("is_target")]
    panels = [
        _panel(sample, image, model.class_names)
        for domain in (source, target)
        for sample, image in zip(domain, _padded(domain, model.pixel_mean.flatten().tolist()), strict=True)
    ]
    return Figure(name, panels, columns=min(max(len(source), 2), 4))


def _padded(batch: Sequence[Record], mean: list[float]) -> np.ndarray:
    """[B, H, W, 3]. The model pads with zeros after normalising, which is the mean colour."""
    height, width = (max((sample["image"].shape[axis] for sample in batch), default=0) for axis in (1, 2))
    padded = np.full((len(batch), height, width, 3), np.round(mean).clip(0, 255), np.uint8)
    for canvas, sample in zip(padded, batch, strict=True):
        image = sample["image"].permute(1, 2, 0).cpu().numpy()
        canvas[: image.shape[0], : image.shape[1]] = image
    return padded


def _panel(sample: Record, image: np.ndarray, class_names: Sequence[str]) -> Panel:
    title, boxes, labels, colours = "target", np.zeros((0, 4)), [], []
    if not sample.get("is_target"):
        classes = sample["instances"].gt_classes.tolist()
        title, boxes = f"source: {len(classes)} labelled", sample["instances"].gt_boxes.tensor.numpy()
        labels, colours = [class_names[index] for index in classes], [nth_colour(index) for index in classes]
    elif "pseudo_labels" in sample:
        found = sample["pseudo_labels"]
        title = f"target: {int((~found.doubtful).sum())} pseudo-labelled, {int(found.doubtful.sum())} doubtful (white)"
        boxes = found.gt_boxes.tensor.numpy()
        for index, score, doubtful in zip(found.gt_classes.tolist(), found.scores, found.doubtful, strict=True):
            labels.append("" if doubtful else f"{class_names[index]} {score:.0%}")
            colours.append(WHITE if doubtful else nth_colour(index))
    return Panel(title, draw_labelled(image, boxes, labels, colours, panel_scale(*image.shape[:2])))
