"""Deformable DETR (Zhu et al., ICLR 2021): plain, with box refinement, or two-stage.

Shapes: B images, T tokens of all levels, Q queries, C channels, K classes.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from aqt.detectors.deformable_detr.conversion import convert_deformable_detr
from aqt.detectors.deformable_detr.heads import Heads
from aqt.detectors.deformable_detr.layers import DecoderLayer, EncoderLayer
from aqt.detectors.deformable_detr.loss import SetLoss
from aqt.detectors.deformable_detr.neck import Neck
from aqt.detectors.deformable_detr.queries import LearnedQueries, ProposedQueries
from aqt.detectors.registry import register_detector
from aqt.detectors.set_prediction.detector import SetPredictionDetector, TransformerSettings
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.layers.boxes import logit
from aqt.layers.deformable_attention import DeformableAttention
from aqt.layers.features import Features
from aqt.layers.grid import Size, TokenGrid
from aqt.runtime.errors import InputError
from aqt.runtime.settings import COUNT, setting


class DeformableSettings(TransformerSettings):
    """The settings of `DeformableDETR`."""

    levels: int = setting(
        4, "feature levels. Those beyond the backbone's outputs come from strided convolutions", COUNT
    )
    points: int = setting(4, "the points that each attention head samples in each level", COUNT)
    box_refinement: bool = setting(False, "each decoder layer has its own heads, and refines the last layer's boxes")
    two_stage: bool = setting(False, "queries come from the encoder's best proposals. It needs `BOX_REFINEMENT`")


@register_detector(
    "DeformableDETR",
    DeformableSettings,
    loss=SetLoss,
    recipe="foggy/aqt.yaml",
    from_transformers={"deformable_detr": convert_deformable_detr},
)
class DeformableDETR(SetPredictionDetector):
    """Deformable DETR: a transformer over a feature pyramid, in which each token attends to a few points.

    With box refinement, each decoder layer has its own heads and starts from the last layer's boxes. In two stages,
    the encoder's best proposals are the queries. Every class has its own sigmoid score.
    """

    settings: DeformableSettings

    def __init__(self, *, backbone: Any, **settings: Any) -> None:
        """`backbone` has Detectron2's `Backbone` interface. All its outputs are read, fine to coarse."""
        super().__init__(**settings)
        width, levels = self.settings.width, self.settings.levels
        outputs = sorted(backbone.output_shape().items(), key=lambda output: output[1].stride)
        self._check_settings(len(outputs))
        self.backbone = backbone
        self.backbone_outputs = [name for name, _ in outputs]
        self.size_divisibility = max(backbone.size_divisibility, 1)
        self.neck = Neck([shape.channels for _, shape in outputs], width, levels)
        self.level_embedding = nn.Parameter(torch.randn(levels, width))
        self.encoder = self._layers(EncoderLayer, self.settings.encoder_layers)
        self.decoder = self._layers(DecoderLayer, self.settings.decoder_layers)

        first_heads = Heads(width, self.num_classes)
        head_count = self.settings.decoder_layers if self.settings.box_refinement else 1
        self.heads = nn.ModuleList(deepcopy(first_heads) for _ in range(head_count))
        self.queries: nn.Module
        if self.settings.two_stage:
            self.queries = ProposedQueries(width, self.settings.queries, first_heads)
        else:
            self.queries = LearnedQueries(width, self.settings.queries)
            first_heads.start_with_small_boxes()
            self.heads[0] = first_heads

    def _check_settings(self, backbone_outputs: int) -> None:
        width, heads, levels = self.settings.width, self.settings.heads, self.settings.levels
        if self.settings.two_stage and not self.settings.box_refinement:
            raise InputError("A two-stage detector needs box refinement: set MODEL.DETECTOR.BOX_REFINEMENT.")
        if levels < backbone_outputs:
            raise InputError(f"The backbone has {backbone_outputs} outputs, but MODEL.DETECTOR.LEVELS is {levels}.")
        if width % 32 or width % heads:
            raise InputError(f"MODEL.DETECTOR.WIDTH, {width}, must be a multiple of 32 and of the {heads} heads.")

    def _layers(self, kind: type[EncoderLayer | DecoderLayer], count: int) -> nn.ModuleList:
        settings, layers = self.settings, nn.ModuleList()
        for _ in range(count):
            attention = DeformableAttention(settings.width, settings.heads, settings.levels, settings.points)
            layers.append(kind(attention, settings.width, settings.ffn_width, settings.dropout))
        return layers

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[Predictions, Features]:
        """The predictions and features of a normalised batch [B, 3, H, W]. See `Detector.forward`."""
        maps = self.backbone(images)
        levels = self.neck([maps[name] for name in self.backbone_outputs])
        grid = TokenGrid(levels, image_sizes, (images.shape[-2], images.shape[-1]))
        codes = grid.position(self.level_embedding.shape[1])
        level_positions, level_tokens = [], []  # [B, H * W, C] for each level
        for level, code, embedding in zip(levels, codes, self.level_embedding, strict=True):
            level_positions.append(code + embedding)
            level_tokens.append(level.flatten(2).transpose(1, 2))
        position = torch.cat(level_positions, dim=1)
        neck = torch.cat(level_tokens, dim=1).to(position.dtype)

        memory, centres, encoder_tokens = neck, grid.centres(), []
        for layer in self.encoder:
            attended, memory = layer(memory, position, centres, grid)
            encoder_tokens.append(attended)

        query_position, queries, references, proposals = self.queries(memory, grid)
        decoder_tokens, layer_logits, layer_boxes = [], [], []
        for index, layer in enumerate(self.decoder):
            attended, queries = layer(queries, query_position, references, memory, grid)
            heads = self.heads[index if self.settings.box_refinement else 0]
            logits, boxes = heads(queries, logit(references))
            if self.settings.box_refinement:
                references = boxes.detach()
            decoder_tokens.append(attended)
            layer_logits.append(logits)
            layer_boxes.append(boxes)

        features = Features(grid, neck, encoder_tokens, position, decoder_tokens, query_position)
        return Predictions(torch.stack(layer_logits), torch.stack(layer_boxes), proposals), features

    def class_scores(self, logits: Tensor) -> Tensor:
        """Turn logits [..., K] into scores [..., K] in 0..1, each class by its own sigmoid."""
        return logits.sigmoid()

    def parameter_group(self, name: str) -> str:
        if ".offsets." in name or name.startswith("queries.reference."):
            return "sampling"
        return super().parameter_group(name)

    def classifiers(self) -> Iterable[nn.Module]:
        return [heads.get_submodule("classifier") for heads in self.heads]

    def reorder_classes(
        self, weights: dict[str, Tensor], rows: list[int | None], saved_classes: int
    ) -> dict[str, Tensor]:
        reordered = super().reorder_classes(weights, rows, saved_classes)
        # The proposals' classifier has as many rows, but row 0 is the objectness and the others mean nothing.
        for key, own in self.state_dict().items():
            if not key.startswith("queries.heads.classifier.") or key not in weights:
                continue
            saved = weights[key]
            if saved.shape == (saved_classes, *own.shape[1:]):
                reordered[key] = torch.cat((saved[: len(own)], own[len(saved) :].to(saved)))
        return reordered
