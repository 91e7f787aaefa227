"""One layer each of Deformable DETR's encoder and decoder.

Shapes: B images, T tokens of all levels, Q queries, C channels.
Both return their tokens twice, before and after the FFN, since adapters read the former.
"""

from torch import Tensor, nn

from aqt.layers.blocks import FeedForward, ResidualNorm, init_xavier
from aqt.layers.deformable_attention import DeformableAttention
from aqt.layers.grid import TokenGrid


class EncoderLayer(nn.Module):
    """An encoder layer: deformable self-attention over the tokens of all levels, and then an FFN."""

    def __init__(self, attention: DeformableAttention, width: int, ffn_width: int, dropout: float) -> None:
        super().__init__()
        self.attention = attention
        self.attention_norm = ResidualNorm(width, dropout)
        self.ffn = FeedForward(width, ffn_width, dropout)

    def forward(self, tokens: Tensor, position: Tensor, centres: Tensor, grid: TokenGrid) -> tuple[Tensor, Tensor]:
        """Return the tokens [B, T, C] before and after the FFN. `position` is [B, T, C], `centres` [B, T, 2]."""
        attended = self.attention_norm(tokens, self.attention(tokens + position, centres, tokens, grid))
        return attended, self.ffn(attended)


class DecoderLayer(nn.Module):
    """A decoder layer: self-attention among the queries, deformable attention to the memory, and an FFN."""

    def __init__(self, attention: DeformableAttention, width: int, ffn_width: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = nn.MultiheadAttention(width, attention.heads, dropout=dropout, batch_first=True)
        self.self_attention_norm = ResidualNorm(width, dropout)
        self.cross_attention = attention
        self.cross_attention_norm = ResidualNorm(width, dropout)
        self.ffn = FeedForward(width, ffn_width, dropout)
        init_xavier(self.self_attention)

    def forward(
        self, queries: Tensor, position: Tensor, references: Tensor, memory: Tensor, grid: TokenGrid
    ) -> tuple[Tensor, Tensor]:
        """Return the queries [B, Q, C] before and after the FFN.

        `position` is [B, Q, C], `references` are [B, Q, 2 or 4], and `memory` is the encoder's output [B, T, C].
        """
        keys = queries + position
        queries = self.self_attention_norm(queries, self.self_attention(keys, keys, queries, need_weights=False)[0])
        attended = self.cross_attention_norm(
            queries, self.cross_attention(queries + position, references, memory, grid)
        )
        return attended, self.ffn(attended)
