"""Joins the frozen backbone, the head and the loss.

Shapes: B images, P cells, K classes, C channels, and (h, w) patches.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqt.detectors.backbones.dino import DinoBackbone, DinoSettings
from aqt.detectors.backbones.dino_conversion import convert_dino
from aqt.detectors.base import Detector, DetectorSettings
from aqt.detectors.frozen_dino.head import DenseHead
from aqt.detectors.frozen_dino.loss import DenseLoss, DenseOutputs
from aqt.detectors.registry import register_detector
from aqt.layers.detections import Detections, best_detections
from aqt.layers.features import Features
from aqt.layers.frozen_linear import int8_products, supports_int8
from aqt.layers.grid import Size
from aqt.layers.suppression import suppress_duplicates
from aqt.runtime.errors import InputError
from aqt.runtime.feature_cache import digest
from aqt.runtime.settings import AMOUNT, CHANCE, COUNT, setting

_CANDIDATES_PER_DETECTION = 6  # Several cells find each object.


class FrozenDinoSettings(DinoSettings, DetectorSettings, section="MODEL.DETECTOR", node="model.detector"):
    """The settings of `FrozenDINO`."""

    width: int = setting(128, "the head's channels", COUNT)
    head_blocks: int = setting(2, "the head's residual blocks at the backbone's resolution", AMOUNT)
    nms_iou: float = setting(0.5, "a box that overlaps a better one by more is suppressed", CHANCE)
    voting_iou: float = setting(0.7, "boxes that overlap a kept one by more refine its corners. 1 is none", CHANCE)


@register_detector(
    "FrozenDINO",
    FrozenDinoSettings,
    loss=DenseLoss,
    recipe="dino/plus.yaml",
    from_transformers=dict.fromkeys(("dinov2", "dinov2_with_registers", "dinov3_vit"), convert_dino),
)
class FrozenDINO(Detector):
    """A light dense head on a frozen DINOv2 or DINOv3, whose features change little from one domain to another.

    Only the head trains. With a `feature_cache`, the backbone runs once for each distinct image.
    """

    settings: FrozenDinoSettings
    reads_doubtful_boxes = True
    reads_crowds = True
    uses_all_parameters = True

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        patch, width = self.settings.vit_patch, self.settings.width
        if patch % 2 or width % 4:
            raise InputError(f"The patch, {patch}, must be even, and MODEL.DETECTOR.WIDTH, {width}, a multiple of 4.")
        self.size_divisibility = patch
        self.backbone = DinoBackbone(self.settings).requires_grad_(False)
        self.head = DenseHead(
            self.backbone.out_channels,
            width,
            self.num_classes,
            stride=patch // 2,
            blocks=self.settings.head_blocks,
        )
        self._backbone_digest = b""
        self.backbone.register_load_state_dict_post_hook(self._forget_backbone_digest)

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[DenseOutputs, Features]:
        """See `Detector.forward`. The features that alignments read are the head's, since the backbone cannot learn."""
        with torch.no_grad():
            frozen = self._frozen_features(images, image_sizes)
        logits, boxes, centres, head_map = self.head(
            frozen.to(images.dtype) if frozen.dtype == torch.float16 else frozen
        )
        extents = torch.tensor([(width, height, width, height) for height, width in image_sizes], dtype=boxes.dtype)
        extents = extents.to(boxes.device, non_blocking=True)[:, None].expand(images.shape[0], -1, -1)
        outputs = DenseOutputs(logits, boxes, centres.expand(images.shape[0], -1, -1), extents)
        return outputs, Features.from_maps([head_map], images, image_sizes)

    def decode(self, outputs: DenseOutputs, count: int) -> Detections:
        scores = outputs.logits.sigmoid() * outputs.in_image()[..., None]
        candidates = best_detections(scores, outputs.boxes / outputs.extents, _CANDIDATES_PER_DETECTION * count)
        return suppress_duplicates(
            candidates, count, max_iou=self.settings.nms_iou, voting_iou=self.settings.voting_iou
        )

    def classifiers(self) -> Iterable[nn.Module]:
        return [self.head.classifier]

    def repeated_layers(self) -> Iterable[nn.Module]:
        return self.backbone.blocks

    def _frozen_features(self, images: Tensor, image_sizes: Sequence[Size]) -> Tensor:
        """[B, C, h, w]. The backbone attends over a whole image, so it must not see the batch's padding."""
        if self.feature_cache is None and all(size == image_sizes[0] for size in image_sizes[1:]):
            return self._run_backbone(images)
        patch, maps = self.settings.vit_patch, []
        for image, (height, width) in zip(images, image_sizes, strict=True):
            rows, columns = math.ceil(height / patch), math.ceil(width / patch)
            cells = self._features_of(image[:, : rows * patch, : columns * patch])
            maps.append(F.pad(cells, (0, 0, 0, images.shape[3] // patch - columns, 0, images.shape[2] // patch - rows)))
        return torch.stack(maps).permute(0, 3, 1, 2)

    def _features_of(self, image: Tensor) -> Tensor:
        """One normalised image [3, H, W] to [h, w, C]."""

        def compute() -> Tensor:
            return self._run_backbone(image[None])[0].permute(1, 2, 0)

        return self.feature_cache.get(self._cache_key(image), compute) if self.feature_cache else compute()

    def _run_backbone(self, images: Tensor) -> Tensor:
        precision = self._precision(images)
        with int8_products(precision == torch.int8):
            features = self.backbone(images)
        # Half the bytes to cache, and far finer than the products were.
        return features.to(torch.float16 if precision == torch.int8 else precision)

    def _precision(self, images: Tensor) -> torch.dtype:
        """The type in which the backbone's linear layers multiply."""
        kind = images.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            return torch.get_autocast_dtype(kind)
        return torch.int8 if self.may_use_int8 and supports_int8(images) else images.dtype

    def _cache_key(self, image: Tensor) -> str:
        if not self._backbone_digest:
            shape = {name: value for name, value in asdict(self.settings).items() if name.startswith("vit_")}
            self._backbone_digest = digest(repr(shape).encode(), self.backbone.state_dict().values())
        description = self._backbone_digest + f"{image.shape} {self._precision(image)}".encode()
        return digest(description, [image.permute(1, 2, 0)]).hex()

    def _forget_backbone_digest(self, *_: Any) -> None:
        self._backbone_digest = b""
