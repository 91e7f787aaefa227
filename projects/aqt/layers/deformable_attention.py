"""Multi-scale deformable attention, with its learned maps.

Shapes: B images, Q queries, T tokens of all levels, L levels, C channels.
"""

import math

import torch
from torch import Tensor, nn

from aqt.layers.blocks import Linear
from aqt.layers.grid import TokenGrid
from aqt.ops import deformable_attention


class DeformableAttention(nn.Module):
    """Multi-scale deformable attention (Zhu et al., ICLR 2021).

    Each query predicts offsets and weights for a few points near its reference in every level, and takes the
    weighted sum of the values sampled there.
    """

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads, self.levels, self.points = heads, levels, points
        self.offsets = Linear(width, heads * levels * points * 2)
        self.weights = Linear(width, heads * levels * points)
        self.value = Linear(width, width)
        self.output = Linear(width, width)

        for zeroed in (self.offsets.weight, *self.weights.parameters(), self.value.bias, self.output.bias):
            nn.init.zeros_(zeroed)
        nn.init.xavier_uniform_(self.value.weight)
        nn.init.xavier_uniform_(self.output.weight)
        # Each head starts by looking in its own direction, each point one cell further out.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack((angles.cos(), angles.sin()), dim=-1)
        directions /= directions.abs().amax(dim=-1, keepdim=True)
        rays = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.offsets.bias.data.copy_(rays.expand(heads, levels, points, 2).flatten())

    def forward(self, queries: Tensor, references: Tensor, tokens: Tensor, grid: TokenGrid) -> Tensor:
        """Attend from each query to the tokens around its reference.

        Args:
            queries: [B, Q, C], with their position added.
            references: [B or 1, Q, 2] points or [B, Q, 4] (cx, cy, w, h) boxes, relative to the unpadded image.
            tokens: [B, T, C].

        Returns:
            [B, Q, C]
        """
        value = self.value(tokens)
        if grid.padding is not None:
            value = value.masked_fill(grid.padding[..., None], 0)

        # Points and (x, y) share the last axis: broadcasting over an axis of 2 would be slow.
        ratios = grid.valid_ratios()[:, None]  # [B, 1, L, 2]
        centres = self._for_each_point(references[:, :, None, :2] * ratios)
        if references.shape[-1] == 2:
            steps = self._for_each_point(1 / grid.extent[:, None])
        else:
            steps = self._for_each_point(references[:, :, None, 2:] * ratios / (2 * self.points))
        locations = torch.addcmul(centres, self.offsets(queries).unflatten(-1, (self.heads, -1)), steps)
        weights = self.weights(queries).unflatten(-1, (self.heads, -1)).softmax(-1, dtype=locations.dtype)

        sampled = deformable_attention(
            value.unflatten(-1, (self.heads, -1)),
            grid.level_shapes,
            locations.unflatten(-1, (self.levels, self.points, 2)),
            weights.unflatten(-1, (self.levels, self.points)),
        )
        return self.output(sampled)

    def _for_each_point(self, per_level: Tensor) -> Tensor:
        """[B, Q, L, 2] to [B, Q, 1, L * points * 2]."""
        return per_level.repeat(1, 1, 1, self.points).flatten(2)[:, :, None]
