"""Channel alignment: each channel of a level, pooled to a small square, is a token.

Shapes: B images, L levels, T tokens of all levels, C channels, S the pooled side.
"""

import torch
from torch import Tensor, nn

from aqt.adaptation.alignment import Alignment
from aqt.adaptation.query import QueryBlocks
from aqt.adaptation.reversal import reverse
from aqt.layers.blocks import init_xavier
from aqt.layers.features import Features
from aqt.layers.grid import TokenGrid
from aqt.runtime.errors import InputError


def _pooling_matrix(unpadded: Tensor, cells: int, side: int) -> Tensor:
    """[B, S, cells]: adaptive average pooling of the first `unpadded` [B] cells of one axis."""
    edges = torch.arange(side + 1, device=unpadded.device)[:, None] * unpadded[:, None, None]
    cell = torch.arange(cells, device=unpadded.device)
    inside = ((cell + 1) * side > edges[:, :-1]) & (cell * side < edges[:, 1:])
    return inside.to(unpadded.dtype) / inside.sum(dim=-1, keepdim=True)


class ChannelPooling:
    """Pools each image's unpadded map by matrix products, so that all images go at once."""

    def __init__(self, grid: TokenGrid, side: int) -> None:
        self.grid = grid
        self.matrices = []
        for unpadded, (rows, columns) in zip(grid.unpadded.unbind(1), grid.level_shapes, strict=True):
            over_rows = _pooling_matrix(unpadded[:, 1], rows, side)
            over_columns = _pooling_matrix(unpadded[:, 0], columns, side)
            self.matrices.append((over_rows, over_columns))

    def __call__(self, tokens: Tensor) -> Tensor:
        """Pool tokens [B, T, C] to a square for each level and channel, [B, L, C, S * S]."""
        batch, _, channels = tokens.shape
        pooled = []
        for level, (over_rows, over_columns) in zip(self.grid.split(tokens), self.matrices, strict=True):
            strips = over_rows @ level.reshape(batch, over_rows.shape[-1], -1)  # [B, S, W * C]
            squares = over_columns[:, None] @ strips.unflatten(-1, (-1, channels))  # [B, S, S, C]
            pooled.append(squares.flatten(1, 2).transpose(1, 2))
        return torch.stack(pooled, dim=1)


class ChannelAlignment(Alignment):
    """Aligns the encoder's channels: a query reads each level's, and is classified after every layer."""

    def __init__(
        self,
        *,
        width: int,
        pooled_side: int,
        layers: int,
        heads: int,
        dropout: float,
        weight: float,
        gamma: float,
    ) -> None:
        """`width` is the detector's. The query is as wide as a pooled map has cells."""
        super().__init__(width=pooled_side**2, weight=weight, gamma=gamma)
        if weight and pooled_side**2 % heads:
            raise InputError(f"{heads} heads cannot share the {pooled_side**2} cells of MODEL.ADAPTATION.POOLED_SIDE.")
        self.pooled_side = pooled_side
        self.query = nn.Linear(width, 1)
        self.blocks = QueryBlocks(pooled_side**2, layers, heads, dropout)
        init_xavier(self.query)

    def describe(self, features: Features) -> Tensor:
        pool = ChannelPooling(features.grid, self.pooled_side)
        neck = pool(features.neck)
        position = pool(features.encoder_position).expand_as(neck).flatten(0, 1)
        first_query = self.query(reverse(neck.flatten(0, 1) + position).transpose(1, 2))[..., 0]
        states = self.blocks(first_query, [pool(tokens).flatten(0, 1) for tokens in features.encoder], position)
        return states.view(len(neck), -1, self.pooled_side**2)
