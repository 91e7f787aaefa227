"""The intermediate features that a detector hands to the alignments.

Shapes: B images, T tokens of all levels, Q object queries, C channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from aqt.layers.grid import Size, TokenGrid


@dataclass
class Features:
    """A detector's feature maps as tokens, and its encoder's and decoder's tokens where it has them.

    Every detector has feature maps, so the backbone, space and channel alignments work on all. The instance alignment
    needs a decoder. A transformer layer's tokens are taken after its attention, before its FFN.
    """

    grid: TokenGrid
    neck: Tensor  # [B, T, C]: the feature maps, flattened row by row and joined
    encoder: list[Tensor]  # [B, T, C] for each layer. Without an encoder, the neck stands for its one layer.
    encoder_position: Tensor  # [B or 1, T, C]
    decoder: list[Tensor] = field(default_factory=list)  # [B, Q, C] for each layer
    decoder_position: Tensor | None = None  # [B or 1, Q, C]

    @classmethod
    def from_maps(cls, maps: Sequence[Tensor], images: Tensor, image_sizes: Sequence[Size]) -> "Features":
        """The features of a detector that has no transformer.

        Args:
            maps: [B, C, H, W] for each level, all with the same C, which is a multiple of 4.
            images, image_sizes: the arguments of the detector's `forward`.
        """
        grid = TokenGrid(maps, image_sizes, (images.shape[-2], images.shape[-1]))
        position = torch.cat(grid.position(maps[0].shape[1]), dim=1)
        tokens = torch.cat([level.flatten(2).transpose(1, 2) for level in maps], dim=1).to(position.dtype)
        return cls(grid, tokens, [tokens], position)
