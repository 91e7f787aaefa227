"""A second, pretrained detector whose boxes are fused with a model's own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aqt.data.labelled import class_key
from aqt.data.streams import Sample
from aqt.data.transforms.augmentation import Mapper
from aqt.detectors import Detections, Detector
from aqt.layers.fusion import fuse

PARTNER_IMAGE = "partner_image"  # in a sample: its pixels at the partner's size


def class_numbers(own_classes: Sequence[str], class_names: Sequence[str]) -> list[int]:
    """For each of a detector's own classes, its number in `class_names`, or -1."""
    numbers = {class_key(name): number for number, name in enumerate(class_names)}
    return [numbers.get(class_key(name), -1) for name in own_classes]


def renumbered(found: Detections, numbers: Tensor) -> Detections:
    """The detections with their classes as `class_numbers` gives them. One of the class -1 becomes empty, and last."""
    classes = numbers[found.classes]
    scores, order = (found.scores * (classes >= 0)).topk(found.scores.shape[1], dim=1)
    corners = found.corners.gather(1, order[..., None].expand(-1, -1, 4))
    return Detections(corners * (scores > 0)[..., None], scores, classes.clamp(min=0).gather(1, order))


class Partner(nn.Module):
    """A detector with its own classes and image size, that answers in the classes of another model.

    Shapes: B images, K classes of that model.
    """

    classes: Tensor
    score_shares: Tensor
    corner_shares: Tensor

    def __init__(
        self, detector: Detector, mapper: Mapper, *, own_classes: Sequence[str], class_names: Sequence[str], count: int
    ) -> None:
        """`own_classes` are the detector's, and `class_names` the model's. It makes `count` detections in an image."""
        super().__init__()
        self.detector, self.mapper, self.count = detector, mapper, count
        classes = class_numbers(own_classes, class_names)
        self.known_classes = [number in classes for number in range(len(class_names))]
        self.register_buffer("classes", torch.tensor(classes, device=detector.pixel_mean.device))
        # A softmax's scores run higher than a sigmoid's. This power gives both the same scale.
        self.power = math.log(Detector.default_threshold) / math.log(detector.default_threshold)
        self.set_shares([0.0] * len(class_names), [0.0] * len(class_names))

    def set_shares(self, scores: Sequence[float], corners: Sequence[float]) -> None:
        """Set the partner's weight, from 0 to 1, in each class's scores and corners."""
        self.register_buffer("score_shares", torch.tensor(list(scores), device=self.classes.device))
        self.register_buffer("corner_shares", torch.tensor(list(corners), device=self.classes.device))
        self.works_alone = all(share == 1 for share in (*scores, *corners))

    def detect(self, images: Sequence[Tensor] | Tensor) -> Detections:
        """The detections in images from `mapper`, in the model's classes. Those of other classes score 0."""
        return self.translate(self.detector.detect(images, self.count))

    def translate(self, found: Detections) -> Detections:
        """The detector's own output, as `detect` gives it."""
        return renumbered(found._replace(scores=found.scores**self.power), self.classes)

    def fuse(self, models: Detections, own: Detections) -> Detections:
        """Merge the model's detections with those of `detect`."""
        return own if self.works_alone else fuse(models, own, self.score_shares, self.corner_shares)

    def image_of(self, sample: Sample) -> Tensor:
        """The partner's input: the sample's own, or else made from the original file, or else from its `image`."""
        if PARTNER_IMAGE in sample:
            return sample[PARTNER_IMAGE]
        if "file_name" in sample:
            return self.mapper({"file_name": sample["file_name"]})["image"]
        return self.mapper.from_pixels(sample["image"].permute(1, 2, 0).byte().cpu().numpy())["image"]
