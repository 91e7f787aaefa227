"""One layer each of DETR's encoder and decoder.

Shapes: B images, T tokens, Q queries, C channels.
Both return their tokens twice, before and after the FFN, since adapters read the former.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from aqt.layers.blocks import FeedForward, Linear, ResidualNorm, init_xavier


class AttentionBlock(nn.Module):
    """Multi-head attention with its residual connection and norm."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query, self.key, self.value, self.output = (Linear(width, width) for _ in range(4))
        self.norm = ResidualNorm(width, dropout)
        init_xavier(self)

    def forward(self, tokens: Tensor, queries: Tensor, keys: Tensor, values: Tensor, padding: Tensor | None) -> Tensor:
        """Attend from `queries` [B, Q, C] to `keys` and `values` [B, T, C], and add that to `tokens`.

        `padding` [B, T] is true on the keys to ignore. The result is [B, Q, C], like `tokens`.
        """
        queries, keys, values = map(self._split_heads, (self.query(queries), self.key(keys), self.value(values)))
        visible = None if padding is None else ~padding[:, None, None]
        read = F.scaled_dot_product_attention(queries, keys, values, visible, self.dropout if self.training else 0.0)
        return self.norm(tokens, self.output(read.transpose(1, 2).flatten(2)))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        """Reshape [B, T, C] to [B, heads, T, C / heads]."""
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class DetrEncoderLayer(nn.Module):
    """An encoder layer: self-attention over all tokens, and then an FFN."""

    def __init__(self, width: int, heads: int, ffn_width: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = AttentionBlock(width, heads, dropout)
        self.ffn = FeedForward(width, ffn_width, dropout)

    def forward(self, tokens: Tensor, position: Tensor, padding: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the tokens [B, T, C] before and after the FFN. `position` is [B, T, C], `padding` [B, T]."""
        placed = tokens + position
        attended = self.self_attention(tokens, placed, placed, tokens, padding)
        return attended, self.ffn(attended)


class DetrDecoderLayer(nn.Module):
    """A decoder layer: self-attention among the queries, attention to the memory, and an FFN."""

    def __init__(self, width: int, heads: int, ffn_width: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = AttentionBlock(width, heads, dropout)
        self.cross_attention = AttentionBlock(width, heads, dropout)
        self.ffn = FeedForward(width, ffn_width, dropout)

    def forward(
        self, queries: Tensor, position: Tensor, keys: Tensor, memory: Tensor, padding: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the queries [B, Q, C] before and after the FFN.

        `memory` is the encoder's output [B, T, C], and `keys` is the same with its position added.
        """
        placed = queries + position
        queries = self.self_attention(queries, placed, placed, queries, None)
        attended = self.cross_attention(queries, queries + position, keys, memory, padding)
        return attended, self.ffn(attended)
