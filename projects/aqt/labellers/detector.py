"""Any of aqt's models as a labeller."""

from collections.abc import Sequence

import torch
from detectron2.layers import batched_nms
from detectron2.structures import Instances

from aqt.data.streams import Sample
from aqt.meta_arch import AdaptiveDetector

NMS_IOU = 0.5


class DetectorLabeller:
    """A `Labeller` that gives a model's detections, after non-maximum suppression."""

    def __init__(self, model: AdaptiveDetector, images_per_pass: int = 0) -> None:
        """`model` is put in evaluation mode. It takes at most `images_per_pass` images at once, or all with 0."""
        self.model, self.images_per_pass = model.eval(), images_per_pass

    @torch.no_grad()
    def __call__(self, samples: Sequence[Sample], /) -> list[Instances]:
        images = [{"image": sample["image"]} for sample in samples]
        size = self.images_per_pass or len(images)
        detections = []
        for start in range(0, len(images), size):
            for output in self.model(images[start : start + size]):
                found = output["instances"]
                kept = batched_nms(found.pred_boxes.tensor, found.scores, found.pred_classes, NMS_IOU)
                detections.append(found[kept])
        return detections
