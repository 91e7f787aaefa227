"""The model that trains and predicts on Detectron2's lists of dicts."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from detectron2.config import instantiate
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from aqt.data.streams import SOURCE, Sample
from aqt.detectors import Detections, Detector
from aqt.detectors.backbones.batch_norm import fold_frozen_norms
from aqt.meta_arch.partner import Partner
from aqt.meta_arch.supervision import PSEUDO_LABELS, StepTotals, label_kind, to_targets
from aqt.runtime.settings import AMOUNT, COUNT, Settings, setting, with_settings


class ModelSettings(Settings, section="MODEL", node="model"):
    """The settings of `AdaptiveDetector`."""

    pixel_mean: list = setting([123.675, 116.28, 103.53], "subtracted from RGB in 0..255. ImageNet's", length=3)
    pixel_std: list = setting([58.395, 57.12, 57.375], "which is then divided by this", length=3)
    detections_per_image: int = setting(
        100, "the most detections in an image", COUNT, key="TEST.DETECTIONS_PER_IMAGE", affects_training=False
    )
    pseudo_label_weight: float = setting(
        0.0,
        "the weight of the loss on pseudo-labels. With 0, only the weights are averaged",
        AMOUNT,
        key="MODEL.TEACHER.LABEL_WEIGHT",
    )


@with_settings(ModelSettings)
class AdaptiveDetector(nn.Module):
    """A detector and the alignments that train with it, as a Detectron2 meta-architecture.

    In training it returns a dict of weighted losses, so it works in any Detectron2 trainer. In evaluation only the
    detector runs. For example:

        model = build_model(aqt.get_config("foggy/aqt.yaml"))
        losses = model([{"image": clear, "instances": labels}, {"image": foggy, "is_target": True}])
    """

    def __init__(
        self,
        *,
        detector: Detector,
        adapters: Mapping[str, Any],
        class_names: Sequence[str],
        loss: nn.Module | None = None,
        **settings: Any,
    ) -> None:
        """
        Args:
            adapters: each maps `Features` and domains to `loss_<its name>`. One whose `weight` is 0 is left out.
            class_names: one for each of the detector's classes, or none if they are unknown.
            loss: handed to the detector, as are the pixel statistics in `settings`.
        """
        super().__init__()
        self.settings = ModelSettings(**settings)
        fold_frozen_norms(detector)
        detector.set_pixel_statistics(self.settings.pixel_mean, self.settings.pixel_std)
        if loss is not None:
            detector.loss = loss
        self.detector: Detector = detector.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.class_names = list(class_names)
        # A finished run of `aqt adapt` gives its checkpoint these two.
        self.partner: Partner | None = None
        self.chosen_thresholds: dict[str, float] = {}
        self.adapters = nn.ModuleDict()
        for name, description in adapters.items():
            adapter = instantiate(description)  # Detectron2's `instantiate` does not look inside plain mappings.
            if adapter.weight:
                self.adapters[name] = adapter

    @property
    def pixel_mean(self) -> Tensor:
        """[3, 1, 1]: what the detector subtracts from RGB values."""
        return self.detector.pixel_mean

    @property
    def pixel_std(self) -> Tensor:
        """[3, 1, 1]: what the detector then divides them by."""
        return self.detector.pixel_std

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.pixel_mean.device

    @property
    def thresholds(self) -> dict[str, float]:
        """For each class, the lowest score of a detection that is worth keeping."""
        default = self.detector.default_threshold
        return {name: self.chosen_thresholds.get(name, default) for name in self.class_names}

    def is_confident(self, found: Instances, threshold: float | None = None) -> Tensor:
        """[N]: whether each detection reaches its class's threshold or, if it is given, `threshold`."""
        if threshold is not None:
            return found.scores >= threshold
        by_name = self.thresholds  # Two classes may share a name.
        return found.scores >= found.scores.new_tensor([by_name[name] for name in self.class_names])[found.pred_classes]

    def forward(
        self, batch: Sequence[Sample], totals: StepTotals | None = None, adapt: bool = True
    ) -> dict[str, Tensor] | list[dict[str, Instances]]:
        """Compute a batch's losses or, in evaluation mode, its detections.

        Args:
            batch: a dict for each image, with `image`, RGB [3, H, W] in 0..255. In training, a source image has
                `instances` with `gt_boxes` and `gt_classes`, and a target image has `is_target: True`. They may
                come in any order, and any may have `pseudo_labels`. In evaluation, `height` and `width` give the
                frame of the returned boxes.
            totals: of the whole step, if `batch` is only a part of it.
            adapt: whether the alignments run.

        Returns:
            In training, weighted losses whose sum is the objective. In evaluation, for each image,
            `instances` with `pred_boxes`, `scores` and `pred_classes`, best first.
        """
        if self.training:
            return self._losses(batch, totals or StepTotals.from_batch(batch, self.device), adapt)
        partner_images = [self.partner.image_of(sample) for sample in batch] if self.partner else []
        detections = self.detect([sample["image"] for sample in batch], partner_images)
        return [{"instances": instances} for instances in to_instances(detections, batch)]

    def detect(self, images: Sequence[Tensor] | Tensor, partner_images: Sequence[Tensor] | Tensor) -> Detections:
        """The detector's boxes, fused with those of any partner, which gets the same images at its own size."""
        if self.partner and self.partner.works_alone:
            return self.partner.detect(partner_images)
        found = self.detector.detect(images, self.settings.detections_per_image)
        return self.partner.fuse(found, self.partner.detect(partner_images)) if self.partner else found

    def _losses(self, batch: Sequence[Sample], totals: StepTotals, adapt: bool) -> dict[str, Tensor]:
        # Source images first, and those with one kind of labels side by side.
        batch = sorted(batch, key=lambda sample: (bool(sample.get("is_target")), label_kind(sample)))
        groups, first_samples, start = [], [], 0
        for kind, members in groupby(batch, label_kind):
            samples = list(members)
            if kind:
                groups.append((slice(start, start + len(samples)), to_targets(samples, self.detector, totals)))
                first_samples.append(samples[0])
            start += len(samples)
        group_terms, features = self.detector.losses([sample["image"] for sample in batch], groups, totals.boxes)

        losses: dict[str, Tensor] = {}
        for sample, terms in zip(first_samples, group_terms, strict=True):
            for name, loss in self._weighted(terms, sample).items():
                losses[name] = losses[name] + loss if name in losses else loss
        if adapt:
            source_images = sum(not sample.get("is_target") for sample in batch)
            is_target = torch.arange(len(batch), device=self.device) >= source_images
            for name, adapter in self.adapters.items():
                losses[f"loss_{name}"] = adapter(features, is_target) * (len(batch) / totals.images)
        return losses

    def _weighted(self, terms: dict[str, Tensor], sample: Sample) -> dict[str, Tensor]:
        """The source's terms keep their names. Those of any other kind of labels become one, named for the kind."""
        kind, weight = label_kind(sample), sample.get("loss_weight", 1.0)
        if kind == SOURCE:
            return terms if weight == 1 else {name: weight * term for name, term in terms.items()}
        if kind == PSEUDO_LABELS:
            weight *= self.settings.pseudo_label_weight
        return {f"loss_{kind}": weight * torch.stack(list(terms.values())).sum()}


def to_instances(detections: Detections, batch: Sequence[Sample]) -> list[Instances]:
    """Each image's detections in pixels: of its `height` and `width` if it has them, and else of its `image`."""
    results = []
    for index, sample in enumerate(batch):
        height = sample["height"] if "height" in sample else sample["image"].shape[-2]
        width = sample["width"] if "width" in sample else sample["image"].shape[-1]
        boxes = Boxes(detections.corners[index].clone())
        boxes.scale(width, height)
        scores, classes = detections.scores[index], detections.classes[index]
        results.append(Instances((height, width), pred_boxes=boxes, scores=scores, pred_classes=classes))
    return results
