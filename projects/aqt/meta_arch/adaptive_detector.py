"""The model that trains and predicts on Detectron2's lists of dicts.

Shapes: B images, Q queries, K classes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from detectron2.config import instantiate
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from aqt.layers.boxes import to_centre_and_size
from aqt.layers.detections import best_detections
from aqt.layers.precision import without_autocast
from aqt.layers.predictions import Predictions
from aqt.losses import Targets
from aqt.meta_arch.backbone import fold_frozen_norms
from aqt.runtime.errors import InputError

Batch = Sequence[Mapping[str, Any]]


def _is_target(sample: Mapping[str, Any]) -> bool:
    return bool(sample.get("is_target", False))


class StepTotals(NamedTuple):
    """What a step's losses are divided by. With these, the losses of a step's passes add up to the step's."""

    boxes: float | Tensor  # labelled boxes, the mean over processes
    images: int  # of both domains, in this process
    source_images: int = 0

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> "StepTotals":
        """Count a whole step's images. Every process must call this."""
        counts = [len(sample["instances"]) for sample in batch if not _is_target(sample)]
        boxes = sum(counts)
        if comm.get_world_size() == 1:
            return cls(max(boxes, 1), len(batch), len(counts))
        total = torch.full((), float(boxes), device=device)
        dist.all_reduce(total)
        return cls(total.clamp(min=1) / comm.get_world_size(), len(batch), len(counts))


class AdaptiveDetector(nn.Module):
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        *,
        detector: Any,
        loss: nn.Module,
        adapters: Mapping[str, Any],
        class_names: Sequence[str],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        detections_per_image: int,
        pseudo_label_weight: float = 0.0,
    ) -> None:
        """
        Args:
            detector: maps padded images and their sizes to `Predictions` and `Features`.
            loss: maps `Predictions`, `Targets` and a box count to weighted losses.
            adapters: each maps `Features` and domains to `loss_<its name>`. One whose `weight` is 0 is left out.
            class_names: one for each of the detector's classes, or none if they are unknown.
            pixel_mean, pixel_std: of RGB values in 0..255.
            pseudo_label_weight: of the loss on a target image's `pseudo_labels`.
        """
        super().__init__()
        fold_frozen_norms(detector.backbone)
        self.detector = detector.to(memory_format=torch.channels_last)
        self.loss = loss
        # Detectron2's `instantiate` does not look inside plain mappings.
        built = {name: instantiate(adapter) for name, adapter in adapters.items()}
        self.adapters = nn.ModuleDict({name: adapter for name, adapter in built.items() if adapter.weight})
        self.class_names = list(class_names)
        self.detections_per_image, self.pseudo_label_weight = detections_per_image, pseudo_label_weight
        self.register_buffer("pixel_mean", torch.tensor(list(pixel_mean)).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(list(pixel_std)).view(3, 1, 1), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def threshold(self, stated: float | None = None) -> float:
        """The lowest score worth showing, unless one is `stated`."""
        return getattr(self.detector, "usual_threshold", 0.4) if stated is None else stated

    def forward(
        self, batch: Batch, totals: StepTotals | None = None, adapt: bool = True
    ) -> dict[str, Tensor] | list[dict[str, Instances]]:
        """
        Args:
            batch: a dict an image, with `image`, RGB [3, H, W] in 0..255. In training, a source image has
                `instances` with `gt_boxes` and `gt_classes`, and a target image has `is_target: True`; the two
                may come in any order. A teacher gives all target images `pseudo_labels`; their `instances` are
                never read. In evaluation, `height` and `width` give the frame of the returned boxes.
            totals: of the whole step, if `batch` is only a part of it.
            adapt: whether the adapters run.

        Returns:
            In training, weighted losses whose sum is the objective. In evaluation, for each image,
            `instances` with `pred_boxes`, `scores` and `pred_classes`, best first.
        """
        if not self.training:
            return self.detections(self.run_detector(batch)[0], batch)

        totals = totals or StepTotals.of(batch, self.device)
        source = [sample for sample in batch if not _is_target(sample)]
        target = [sample for sample in batch if _is_target(sample)]
        predictions, features = self.run_detector(source + target)
        losses = {}
        with without_autocast(self.device):
            if source:
                labels = self._targets([sample["instances"] for sample in source], source, totals)
                losses = self.loss(predictions.of(slice(len(source))), labels, totals.boxes)
            if target and "pseudo_labels" in target[0]:
                # Divided by the source's box count, a box weighs the same however few the teacher finds.
                labels = self._targets([sample["pseudo_labels"] for sample in target], target, totals)
                terms = self.loss(predictions.of(slice(len(source), None)), labels, totals.boxes)
                losses["loss_pseudo_labels"] = self.pseudo_label_weight * torch.stack(list(terms.values())).sum()
        if adapt:
            is_target = torch.arange(len(batch), device=self.device) >= len(source)
            for name, adapter in self.adapters.items():
                losses[f"loss_{name}"] = adapter(features, is_target) * (len(batch) / totals.images)
        return losses

    def run_detector(self, batch: Batch) -> Any:
        """The detector's `Predictions` and `Features`, for the batch's normalised and padded images."""
        images = ImageList.from_tensors(
            [(x["image"].to(self.device, non_blocking=True) - self.pixel_mean) / self.pixel_std for x in batch],
            self.detector.backbone.size_divisibility,
        )
        return self.detector(images.tensor.contiguous(memory_format=torch.channels_last), images.image_sizes)

    def _targets(self, labels: Sequence[Instances], batch: Batch, totals: StepTotals) -> Targets:
        classes, boxes = [], []
        for instances, sample in zip(labels, batch, strict=True):
            height, width = sample["image"].shape[-2:]
            corners = instances.gt_boxes.tensor
            boxes.append(to_centre_and_size(corners / corners.new_tensor([width, height, width, height])))
            classes.append(instances.gt_classes)
        padded_classes = pad_sequence(classes, batch_first=True).long()
        if ((padded_classes < 0) | (padded_classes >= self.detector.num_classes)).any():
            raise InputError(
                f"The labels have class ids {torch.cat(classes).unique().tolist()}, "
                f"but the model's run from 0 to {self.detector.num_classes - 1}."
            )
        doubtful = [instances.doubtful for instances in labels if instances.has("doubtful")]
        return Targets(
            padded_classes.to(self.device, non_blocking=True),
            pad_sequence(boxes, batch_first=True).to(self.pixel_mean, non_blocking=True),
            [len(image_classes) for image_classes in classes],
            pad_sequence(doubtful, batch_first=True).to(self.device, non_blocking=True) if doubtful else None,
            totals.source_images,
        )

    def detections(self, predictions: Predictions, batch: Batch) -> list[dict[str, Instances]]:
        class_scores = self.detector.class_scores(predictions.logits[-1])  # [B, Q, K]
        corners, scores, classes = best_detections(class_scores, predictions.boxes[-1], self.detections_per_image)

        results = []
        for index, sample in enumerate(batch):
            size = (
                sample.get("height", sample["image"].shape[-2]),
                sample.get("width", sample["image"].shape[-1]),
            )
            boxes = Boxes(corners[index])
            boxes.scale(size[1], size[0])
            instances = Instances(size, pred_boxes=boxes, scores=scores[index], pred_classes=classes[index])
            results.append({"instances": instances})
        return results
