"""Where each token lies in its image.

Shapes: B images, L levels, T tokens of all levels, C channels. When no image is padded, all share
one geometry and B is 1.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]  # (height, width)


def sine_features(coordinates: Tensor, count: int) -> Tensor:
    """Encode coordinates in 0..1, shape [...], as [..., count] interleaved sines and cosines."""
    periods = 10000 ** (torch.arange(0, count, 2, device=coordinates.device, dtype=coordinates.dtype) / count)
    angles = coordinates[..., None] * (2 * math.pi) / periods
    return torch.stack((angles.sin(), angles.cos()), dim=-1).flatten(-2)


def _unpadded_cells(pixels: int, padded_pixels: int, cells: int) -> int:
    """How many cells of one axis are image, when the pixel mask is resized by nearest neighbour."""
    if torch.compiler.is_exporting():  # Sizes are symbols. This is the count but for float32's rounding.
        return (pixels * cells + padded_pixels - 1) // padded_pixels
    return _count_in_resized_mask(pixels, padded_pixels, cells)


@lru_cache(maxsize=4096)
def _count_in_resized_mask(pixels: int, padded_pixels: int, cells: int) -> int:
    is_image = (torch.arange(padded_pixels) < pixels).float()
    return int(F.interpolate(is_image[None, None], size=cells).sum())


class TokenGrid:
    """The levels of a batch that is padded at the bottom and right, flattened row by row and joined.

    It is worked out from sizes on the host, so that no device has to be waited for.

    Attributes:
        level_shapes: (height, width) of each level.
        unpadded: [B, L, 2], the (columns, rows) of each level that show the image.
        padding: [B, T], true on padded tokens, or None when no image is padded.
    """

    def __init__(self, maps: Sequence[Tensor], image_sizes: Sequence[Size], padded_size: Size) -> None:
        self.level_shapes: list[Size] = [(level.shape[-2], level.shape[-1]) for level in maps]
        self._device = maps[0].device
        self._dtype = torch.promote_types(maps[0].dtype, torch.float32)
        self.extent = self._tensor([[(columns, rows) for rows, columns in self.level_shapes]])  # [1, L, 2]
        self.unpadded = self.extent
        self.padding: Tensor | None = None
        if any(tuple(size) != tuple(padded_size) for size in image_sizes):
            self.unpadded = self._tensor([self._unpadded_shapes(size, padded_size) for size in image_sizes])
            self.padding = (self.centres() > 1).any(dim=-1)

    def _unpadded_shapes(self, image_size: Size, padded_size: Size) -> list[tuple[int, int]]:
        """The (columns, rows) of each level that show an image of this size."""
        (height, width), (padded_height, padded_width) = image_size, padded_size
        shapes = []
        for rows, columns in self.level_shapes:
            shapes.append((_unpadded_cells(width, padded_width, columns), _unpadded_cells(height, padded_height, rows)))
        return shapes

    def _tensor(self, values: list) -> Tensor:
        return torch.tensor(values, dtype=self._dtype).to(self._device, non_blocking=True)

    def _axes(self, level: int, offset: float) -> tuple[Tensor, Tensor]:
        """(cell index + offset) / unpadded cells, along x [B, W] and y [B, H]."""
        rows, columns = self.level_shapes[level]
        x = torch.arange(columns, device=self._device, dtype=self._dtype) + offset
        y = torch.arange(rows, device=self._device, dtype=self._dtype) + offset
        return x / self.unpadded[:, level, :1], y / self.unpadded[:, level, 1:]

    @staticmethod
    def _per_token(x: Tensor, y: Tensor) -> Sequence[Tensor]:
        """Spread [B, W, n] over rows and [B, H, n] over columns, as two [B, H, W, n] views."""
        return torch.broadcast_tensors(x[:, None], y[:, :, None])

    def centres(self) -> Tensor:
        """Each token's centre (x, y), [B, T, 2], relative to the unpadded image."""
        centres = []
        for level in range(len(self.level_shapes)):
            x, y = self._axes(level, 0.5)
            x, y = self._per_token(x[..., None], y[..., None])
            centres.append(torch.cat((x, y), dim=-1).flatten(1, 2))
        return torch.cat(centres, dim=1)

    def position(self, channels: int, offset: float = 0.5) -> list[Tensor]:
        """The sine position encoding of each level, [B, H * W, C], with y's channels before x's.

        On padded tokens it is finite, and never read.
        """
        codes = []
        for level in range(len(self.level_shapes)):
            x, y = self._axes(level, offset)
            x, y = self._per_token(sine_features(x, channels // 2), sine_features(y, channels // 2))
            codes.append(torch.cat((y, x), dim=-1).flatten(1, 2))
        return codes

    def valid_ratios(self) -> Tensor:
        """The share of each level's (width, height) that shows the image and not padding, [B, L, 2]."""
        return self.unpadded / self.extent

    def split(self, tokens: Tensor) -> Sequence[Tensor]:
        """Cut the tokens of all levels, [B, T, ...], into one tensor [B, H * W, ...] for each level."""
        return tokens.split([rows * columns for rows, columns in self.level_shapes], dim=1)
