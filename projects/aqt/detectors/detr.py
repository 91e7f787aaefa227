"""DETR (Carion et al., ECCV 2020): one level, ordinary attention, and a softmax with a no-object class.

Shapes: B images, T tokens, Q queries, C channels, K classes, D decoder layers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from aqt.detectors.detr_layers import DetrDecoderLayer, DetrEncoderLayer
from aqt.detectors.heads import SoftmaxHeads
from aqt.layers.features import Features
from aqt.layers.grid import Size, TokenGrid
from aqt.layers.predictions import Predictions
from aqt.runtime.errors import InputError


class DETR(nn.Module):
    # Its softmax runs high: at 0.5, half of the detections in street scenes are false.
    usual_threshold = 0.8

    def __init__(
        self,
        *,
        backbone: Any,
        num_classes: int,
        width: int,
        heads: int,
        encoder_layers: int,
        decoder_layers: int,
        ffn_width: int,
        dropout: float,
        queries: int,
    ) -> None:
        """`backbone` has Detectron2's `Backbone` interface. Its coarsest output is read."""
        super().__init__()
        if width % 4 or width % heads:
            raise InputError(f"MODEL.DETECTOR.WIDTH, {width}, must be a multiple of 4 and of the {heads} heads.")
        self.num_classes = num_classes
        self.backbone = backbone
        self.backbone_output, shape = max(backbone.output_shape().items(), key=lambda output: output[1].stride)
        self.neck = nn.Conv2d(shape.channels, width, 1)
        self.encoder, self.decoder = (
            nn.ModuleList(layer(width, heads, ffn_width, dropout) for _ in range(count))
            for layer, count in ((DetrEncoderLayer, encoder_layers), (DetrDecoderLayer, decoder_layers))
        )
        self.query_position = nn.Parameter(torch.randn(queries, width))
        self.norm = nn.LayerNorm(width)
        self.heads = SoftmaxHeads(width, num_classes)

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[Predictions, Features]:
        """As `DeformableDETR.forward`. The logits are [D, B, Q, K + 1], with no-object last."""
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
        """[..., K + 1] logits to [..., K] scores in 0..1."""
        return logits.softmax(-1)[..., :-1]
