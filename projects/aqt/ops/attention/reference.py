"""Deformable attention in plain PyTorch: the definition that the kernels are tested against."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def reference_attention(
    value: Tensor, level_shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    """`deformable_attention` by `grid_sample`, with the same shapes. It computes in the dtype of `locations`."""
    batch, _, heads, _ = value.shape
    # grid_sample has no defined result at non-finite locations. -1 and 2 are outside every map.
    locations = torch.where((locations > -1) & (locations < 2), locations, -1.0)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)  # [B * heads, Q, levels, points, 2]
    weights = weights.transpose(1, 2).flatten(0, 1).unsqueeze(1)  # [B * heads, 1, Q, levels, points]
    maps = value.to(locations.dtype).permute(0, 2, 3, 1).flatten(0, 1)  # [B * heads, D, tokens]
    maps_by_level = maps.split([height * width for height, width in level_shapes], dim=2)

    pooled = []
    for level, (level_map, shape) in enumerate(zip(maps_by_level, level_shapes, strict=True)):
        level_map = level_map.reshape(*maps.shape[:2], *shape)
        samples = F.grid_sample(level_map, grids[:, :, level], align_corners=False)
        pooled.append((samples * weights[:, :, :, level]).sum(3))  # [B * heads, D, Q]
    output = sum(pooled[1:], pooled[0])
    return output.reshape(batch, heads * maps.shape[1], grids.shape[1]).transpose(1, 2).to(value.dtype)
