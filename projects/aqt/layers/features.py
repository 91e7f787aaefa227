"""The seam between detectors and adapters.

Shapes: B images, T tokens of all levels, Q object queries, C channels.
"""

from dataclasses import dataclass

from torch import Tensor

from aqt.layers.grid import TokenGrid


@dataclass
class Features:
    """What a detector shows of itself. A layer's tokens are read after its attention, before its FFN."""

    grid: TokenGrid
    neck: Tensor  # [B, T, C], the encoder's input
    encoder: list[Tensor]  # [B, T, C] for each layer
    encoder_position: Tensor  # [B or 1, T, C]
    decoder: list[Tensor]  # [B, Q, C] for each layer
    decoder_position: Tensor  # [B or 1, Q, C]
