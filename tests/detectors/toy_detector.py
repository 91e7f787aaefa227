import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import sigmoid_focal_loss

from aqt.detectors import Detector, DetectorSettings, Features, best_detections, register_detector, setting


class ToySettings(DetectorSettings):
    width: int = setting(32, "the channels of the feature map")
    box_weight: float = setting(5.0, "the weight of the box loss")


@register_detector("Toy", ToySettings)
class Toy(Detector):
    """Each cell of one feature map predicts the object whose centre lies in it."""

    def __init__(self, **settings):
        super().__init__(**settings)
        width = self.settings.width
        self.body = nn.Sequential(nn.Conv2d(3, width, 8, 8, 4), nn.ReLU(), nn.Conv2d(width, width, 5, 1, 2), nn.ReLU())
        self.classifier = nn.Linear(width, self.num_classes)
        self.box = nn.Linear(width, 4)
        nn.init.constant_(self.classifier.bias, -4)

    def forward(self, images, image_sizes):
        features = Features.from_maps([self.body(images)], images, image_sizes)
        cells = features.neck  # [B, T, width]
        centres = features.grid.centres().expand(cells.shape[0], -1, -1)  # [B, T, 2], in 0..1
        offsets, sizes = self.box(cells).float().chunk(2, dim=-1)
        boxes = torch.cat((centres + 0.1 * offsets, (sizes - 2).sigmoid()), dim=-1)  # (cx, cy, w, h), in 0..1
        return {"logits": self.classifier(cells).float(), "boxes": boxes, "centres": centres}, features

    def loss_terms(self, outputs, targets, box_count):
        is_object, box_loss = torch.zeros_like(outputs["logits"]), 0
        for image, count in enumerate(targets.counts):
            boxes, classes = targets.boxes[image, :count], targets.classes[image, :count]
            cells = torch.cdist(boxes[:, :2], outputs["centres"][image]).argmin(dim=1)
            is_object[image, cells, classes] = 1
            box_loss = box_loss + F.l1_loss(outputs["boxes"][image, cells], boxes, reduction="sum")
        class_loss = sigmoid_focal_loss(outputs["logits"], is_object, reduction="sum")
        return {"loss_class": class_loss / box_count, "loss_box": self.settings.box_weight * box_loss / box_count}

    def decode(self, outputs, count):
        return best_detections(outputs["logits"].sigmoid(), outputs["boxes"], count)

    def classifiers(self):
        return [self.classifier]
