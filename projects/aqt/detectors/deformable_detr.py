"""Deformable DETR (Zhu et al., ICLR 2021): plain, with box refinement, or two-stage.

Shapes: B images, T tokens of all levels, Q queries, C channels, K classes.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from aqt.detectors.deformable_layers import DecoderLayer, EncoderLayer
from aqt.detectors.heads import Heads
from aqt.detectors.neck import Neck
from aqt.detectors.queries import LearnedQueries, ProposedQueries
from aqt.layers.boxes import logit
from aqt.layers.deformable_attention import DeformableAttention
from aqt.layers.features import Features
from aqt.layers.grid import Size, TokenGrid
from aqt.layers.predictions import Predictions
from aqt.runtime.errors import InputError


class DeformableDETR(nn.Module):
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
        levels: int,
        points: int,
        queries: int,
        box_refinement: bool,
        two_stage: bool,
    ) -> None:
        """
        Args:
            backbone: a module with Detectron2's `Backbone` interface. All its outputs are read, fine to coarse.
            levels: the backbone's outputs, and as many coarser levels as this leaves room for.
            box_refinement: each decoder layer has its own heads and starts from the last layer's boxes.
            two_stage: queries come from the encoder's best proposals. Needs `box_refinement`.
        """
        super().__init__()
        outputs = sorted(backbone.output_shape().items(), key=lambda output: output[1].stride)
        if two_stage and not box_refinement:
            raise InputError("A two-stage detector needs box refinement: set MODEL.DETECTOR.BOX_REFINEMENT.")
        if levels < len(outputs):
            raise InputError(f"The backbone has {len(outputs)} outputs, but MODEL.DETECTOR.LEVELS is {levels}.")
        if width % 32 or width % heads:
            raise InputError(f"MODEL.DETECTOR.WIDTH, {width}, must be a multiple of 32 and of the {heads} heads.")
        self.num_classes = num_classes
        self.box_refinement = box_refinement
        self.backbone = backbone
        self.backbone_outputs = [name for name, _ in outputs]
        self.neck = Neck([shape.channels for _, shape in outputs], width, levels)
        self.level_embedding = nn.Parameter(torch.randn(levels, width))
        self.encoder, self.decoder = (
            nn.ModuleList(
                layer(DeformableAttention(width, heads, levels, points), width, ffn_width, dropout)
                for _ in range(count)
            )
            for layer, count in ((EncoderLayer, encoder_layers), (DecoderLayer, decoder_layers))
        )

        first_heads = Heads(width, num_classes)
        self.heads = nn.ModuleList(deepcopy(first_heads) for _ in range(decoder_layers if box_refinement else 1))
        self.queries: nn.Module
        if two_stage:
            self.queries = ProposedQueries(width, queries, first_heads)
        else:
            self.queries = LearnedQueries(width, queries)
            first_heads.start_with_small_boxes()
            self.heads[0] = first_heads

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[Predictions, Features]:
        """
        Args:
            images: [B, 3, H, W], normalised, and padded with zeros at the bottom and right.
            image_sizes: each image's (height, width) before padding.
        """
        maps = self.backbone(images)
        levels = self.neck([maps[name] for name in self.backbone_outputs])
        grid = TokenGrid(levels, image_sizes, (images.shape[-2], images.shape[-1]))
        codes = grid.position(self.level_embedding.shape[1])
        position = torch.cat([code + level for code, level in zip(codes, self.level_embedding, strict=True)], dim=1)
        neck = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1).to(position.dtype)

        memory, centres, encoder_tokens = neck, grid.centres(), []
        for layer in self.encoder:
            attended, memory = layer(memory, position, centres, grid)
            encoder_tokens.append(attended)

        query_position, queries, references, proposals = self.queries(memory, grid)
        decoder_tokens, outputs = [], []
        for index, layer in enumerate(self.decoder):
            attended, queries = layer(queries, query_position, references, memory, grid)
            logits, boxes = self.heads[index if self.box_refinement else 0](queries, logit(references))
            if self.box_refinement:
                references = boxes.detach()
            decoder_tokens.append(attended)
            outputs.append((logits, boxes))

        logits, boxes = (torch.stack(per_layer) for per_layer in zip(*outputs, strict=True))
        features = Features(grid, neck, encoder_tokens, position, decoder_tokens, query_position)
        return Predictions(logits, boxes, proposals), features

    def class_scores(self, logits: Tensor) -> Tensor:
        """[..., K] logits to [..., K] scores in 0..1."""
        return logits.sigmoid()
