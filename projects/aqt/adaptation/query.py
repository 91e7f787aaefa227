"""The adversarial query: one vector that reads a detector's tokens, layer after layer.

Shapes: B sequences, T tokens, C channels, H heads.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from aqt.adaptation.reversal import reverse
from aqt.layers.blocks import ResidualNorm, init_xavier


class QueryAttention(nn.Module):
    """`nn.MultiheadAttention(query, reverse(tokens + position), reverse(tokens))`, for a single query.

    It has that module's parameters, but projects no token: the key map is folded into the query, and
    the value map is applied after pooling.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * width, width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)
        nn.init.zeros_(self.out_proj.bias)

    def forward(self, query: Tensor, tokens: Tensor, position: Tensor, padding: Tensor | None) -> Tensor:
        """Attend from `query` [B, C] to `tokens` [B, T, C], and return the result [B, C].

        `position` is [B or 1, T, C], and `padding` [B, T] is true on the tokens to ignore.
        """
        return self.attend(query, tokens, position, padding)[0]

    def attend(self, query: Tensor, tokens: Tensor, position: Tensor, padding: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the result of `forward`, [B, C], together with the attention weights [B, H, T]."""
        query_map, key_map, value_map = self.in_proj_weight.unflatten(0, (3, self.heads, -1))  # [H, C / H, C]
        # The key bias adds the same to every logit, so it has no effect.
        query_bias, _, value_bias = self.in_proj_bias.view(3, self.heads, -1)
        projected = (torch.einsum("bc,hdc->bhd", query, query_map) + query_bias) * query_map.shape[1] ** -0.5

        # Reversing the small result, and the small probe once more, equals reversing the many tokens.
        probe = reverse(torch.einsum("bhd,hdc->bhc", projected, key_map))
        logits = probe @ tokens.transpose(1, 2) + probe @ position.transpose(1, 2)  # [B, H, T]
        if padding is not None:
            logits = logits.masked_fill(padding[:, None], -torch.inf)
        attention = self.dropout(logits.softmax(dim=-1, dtype=self.in_proj_bias.dtype))
        pooled = reverse(attention @ tokens)  # [B, H, C]
        mass = reverse(attention.sum(dim=-1, keepdim=True))  # not 1 after dropout

        values = torch.einsum("bhc,hdc->bhd", pooled, value_map) + mass * value_bias
        return self.out_proj(values.flatten(1)), attention


class QueryBlock(nn.Module):
    """Updates the query from one detector layer's tokens."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = QueryAttention(width, heads, dropout)
        self.attention_norm = ResidualNorm(width, dropout)
        self.linear = nn.Linear(width, width)
        self.linear_norm = ResidualNorm(width, dropout)
        init_xavier(self)

    def forward(self, query: Tensor, tokens: Tensor, position: Tensor, padding: Tensor | None) -> Tensor:
        """Return the updated query [B, C]. The arguments are those of `QueryAttention.forward`."""
        query = self.attention_norm(query, self.attention(query, tokens, position, padding))
        return self.linear_norm(query, self.linear(query))


class QueryBlocks(nn.ModuleList):
    """A chain of `QueryBlock`s, one for each layer of a detector, through which one query passes."""

    def __init__(self, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__(QueryBlock(width, heads, dropout) for _ in range(layers))

    def forward(
        self, query: Tensor, layers: Sequence[Tensor], position: Tensor, padding: Tensor | None = None
    ) -> Tensor:
        """Update `query` [B or 1, C] from each layer's tokens [B, T, C], and return all states [B, layers, C]."""
        query = query.expand(len(layers[0]), -1)
        states = []
        for block, tokens in zip(self, layers, strict=True):
            query = block(query, tokens, position, padding)
            states.append(query)
        return torch.stack(states, dim=1)

    def attention_weights(
        self, query: Tensor, layers: Sequence[Tensor], position: Tensor, padding: Tensor | None = None
    ) -> Tensor:
        """Each token's share of the attention in `forward`, [B, layers, T], as a mean over the heads."""
        states = self(query, layers, position, padding).unbind(1)
        queries = (query.expand(len(layers[0]), -1), *states[:-1])
        weights = []
        for block, block_query, tokens in zip(self, queries, layers, strict=True):
            _, head_weights = cast(QueryBlock, block).attention.attend(block_query, tokens, position, padding)
            weights.append(head_weights.mean(dim=1))
        return torch.stack(weights, dim=1)
