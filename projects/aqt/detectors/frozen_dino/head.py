"""The trainable part: from the backbone's feature map to a box and class logits in every cell of a finer map.

Shapes: B images, C channels, K classes, (h, w) patches, and P = 2h * 2w cells.
"""

import math

import torch
from torch import Tensor, nn

from aqt.layers.blocks import Linear
from aqt.layers.precision import without_autocast
from aqt.ops import conv2d

CLASS_PRIOR = 0.01
_FIRST_SIZE = 3  # the side of an untrained box, in cells
_MAX_LOG_SIZE = 7.0  # It keeps the exponential finite.


class _ChannelNorm(nn.LayerNorm):
    """Normalises each cell of [B, C, h, w] alone, so that neither padding nor the batch changes it."""

    def forward(self, maps: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Conv3x3(nn.Conv2d):
    """It takes a faster way on a CPU."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:  # type: ignore[override]
        assert self.bias is not None
        return conv2d(maps, self.weight, self.bias, (1, 1), (1, 1), (1, 1), 1)


class _ResidualBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_ChannelNorm(width), _Conv3x3(width), nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, maps: Tensor) -> Tensor:  # type: ignore[override]
        return maps + super().forward(maps)


class DenseHead(nn.Module):
    """As in YOLOX (Ge et al., 2021), each cell predicts class logits, and a box by its offset and its size."""

    def __init__(self, in_channels: int, width: int, num_classes: int, *, stride: int, blocks: int) -> None:
        """`stride` is the side of a cell in pixels, which is half a patch."""
        super().__init__()
        self.stride, fine_width = stride, width // 2
        # Without the norm, the projection soon grows so large that the residual blocks add nothing to it.
        self.projection = nn.Sequential(Linear(in_channels, width), nn.LayerNorm(width))
        self.coarse = nn.Sequential(*(_ResidualBlock(width) for _ in range(blocks)))
        self.upsample = nn.Sequential(_ChannelNorm(width), nn.Conv2d(width, 4 * fine_width, 1), nn.PixelShuffle(2))
        self.fine = _ResidualBlock(fine_width)
        self.norm = nn.LayerNorm(fine_width)
        self.classifier = nn.Linear(fine_width, num_classes)
        self.box = nn.Linear(fine_width, 4)
        nn.init.constant_(self.classifier.bias, math.log(CLASS_PRIOR / (1 - CLASS_PRIOR)))
        nn.init.zeros_(self.box.weight)
        nn.init.zeros_(self.box.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Run on the backbone's map [B, in_channels, h, w].

        Returns:
            The logits [B, P, K], the boxes [B, P, 4] as (cx, cy, w, h) in pixels, the cells' centres [P, 2], and the
            head's own feature map [B, C, h, w].
        """
        coarse = self.coarse(self.projection(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        fine = self.fine(self.upsample(coarse).contiguous(memory_format=torch.channels_last))
        with without_autocast(fine.device):  # In half precision a box would be off by pixels, and scores would tie.
            cells = self.norm(fine.flatten(2).transpose(1, 2).to(self.box.weight.dtype))
            offsets, log_sizes = self.box(cells).chunk(2, dim=-1)
            centres = _cell_centres(fine.shape[-2], fine.shape[-1], self.stride, fine.device)
            sizes = _FIRST_SIZE * self.stride * log_sizes.clamp(max=_MAX_LOG_SIZE).exp()
            return self.classifier(cells), torch.cat((centres + self.stride * offsets, sizes), dim=-1), centres, coarse


def _cell_centres(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """[rows * columns, 2]: each cell's centre (x, y) in pixels, row by row."""
    x = (torch.arange(columns, device=device) + 0.5) * stride
    y = (torch.arange(rows, device=device) + 0.5) * stride
    return torch.stack(torch.broadcast_tensors(x[None, :], y[:, None]), dim=-1).flatten(0, 1)
