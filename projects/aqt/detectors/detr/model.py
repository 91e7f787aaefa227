"""DETR (Carion et al., ECCV 2020): one level, ordinary attention, and a softmax with a no-object class.

Shapes: B images, T tokens, Q queries, C channels, K classes, D decoder layers.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from aqt.detectors.detr.conversion import convert_detr
from aqt.detectors.detr.heads import SoftmaxHeads
from aqt.detectors.detr.layers import DetrDecoderLayer, DetrEncoderLayer
from aqt.detectors.detr.loss import SoftmaxSetLoss
from aqt.detectors.registry import register_detector
from aqt.detectors.set_prediction.detector import SetPredictionDetector, TransformerSettings
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.layers.features import Features
from aqt.layers.grid import Size, TokenGrid
from aqt.runtime.errors import InputError


@register_detector(
    "DETR", TransformerSettings, loss=SoftmaxSetLoss, recipe="detr/aqt.yaml", from_transformers={"detr": convert_detr}
)
class DETR(SetPredictionDetector):
    """A transformer over the backbone's coarsest map, whose learned queries each predict one object or none."""

    settings: TransformerSettings
    # Its softmax runs high: at 0.5, half of the detections in street scenes are false.
    default_threshold = 0.8

    def __init__(self, *, backbone: Any, **settings: Any) -> None:
        """`backbone` has Detectron2's `Backbone` interface."""
        super().__init__(**settings)
        width, heads = self.settings.width, self.settings.heads
        if width % 4 or width % heads:
            raise InputError(f"MODEL.DETECTOR.WIDTH, {width}, must be a multiple of 4 and of the {heads} heads.")
        self.backbone = backbone
        self.backbone_output, shape = max(backbone.output_shape().items(), key=lambda output: output[1].stride)
        self.size_divisibility = max(backbone.size_divisibility, 1)
        self.neck = nn.Conv2d(shape.channels, width, 1)
        sizes = (width, heads, self.settings.ffn_width, self.settings.dropout)
        self.encoder = nn.ModuleList(DetrEncoderLayer(*sizes) for _ in range(self.settings.encoder_layers))
        self.decoder = nn.ModuleList(DetrDecoderLayer(*sizes) for _ in range(self.settings.decoder_layers))
        self.query_position = nn.Parameter(torch.randn(self.settings.queries, width))
        self.norm = nn.LayerNorm(width)
        self.heads = SoftmaxHeads(width, self.num_classes)

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[Predictions, Features]:
        """Predict from a normalised batch [B, 3, H, W]. The logits are [D, B, Q, K + 1], with no-object last."""
        level = self.neck(self.backbone(images)[self.backbone_output])
        grid = TokenGrid([level], image_sizes, (images.shape[-2], images.shape[-1]))
        (position,) = grid.position(self.neck.out_channels, offset=1.0)
        neck = level.flatten(2).transpose(1, 2).to(position.dtype)

        memory, encoder_tokens = neck, []
        for layer in self.encoder:
            attended, memory = layer(memory, position, grid.padding)
            encoder_tokens.append(attended)

        query_position, keys = self.query_position[None], memory + position
        queries = torch.zeros_like(query_position).expand(images.shape[0], -1, -1)
        decoder_tokens, outputs = [], []
        for layer in self.decoder:
            attended, queries = layer(queries, query_position, keys, memory, grid.padding)
            decoder_tokens.append(attended)
            outputs.append(queries)

        features = Features(grid, neck, encoder_tokens, position, decoder_tokens, query_position)
        return Predictions(*self.heads(self.norm(torch.stack(outputs)))), features

    def class_scores(self, logits: Tensor) -> Tensor:
        """Turn logits [..., K + 1] into scores [..., K] by a softmax, without the no-object class."""
        return logits.softmax(-1)[..., :-1]

    def classifiers(self) -> Iterable[nn.Module]:
        return [self.heads.classifier]
