"""Deformable DETR's neck, which turns a backbone's maps into the levels that the encoder reads."""

from collections.abc import Sequence

from torch import Tensor, nn


class Neck(nn.ModuleList):
    """Brings each backbone map to one width, then adds coarser levels until there are `levels`."""

    def __init__(self, in_channels: Sequence[int], width: int, levels: int) -> None:
        convolutions = [nn.Conv2d(channels, width, 1) for channels in in_channels]
        channels = in_channels[-1]
        for _ in range(levels - len(in_channels)):
            convolutions.append(nn.Conv2d(channels, width, 3, stride=2, padding=1))
            channels = width
        for convolution in convolutions:
            nn.init.xavier_uniform_(convolution.weight)
            assert convolution.bias is not None
            nn.init.zeros_(convolution.bias)
        super().__init__(nn.Sequential(convolution, nn.GroupNorm(32, width)) for convolution in convolutions)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Turn the backbone's maps, [B, channels, H, W] from fine to coarse, into levels [B, width, H, W]."""
        blocks = list(self)
        levels = [block(backbone_map) for block, backbone_map in zip(blocks, maps, strict=False)]
        coarsest = maps[-1]
        for block in blocks[len(maps) :]:
            coarsest = block(coarsest)
            levels.append(coarsest)
        return levels
