"""Small transformer parts."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from aqt.ops import drop, drop_then_relu_, linear
from aqt.ops.eager import runs_eagerly_on_cpu

# The CPU runs an FFN on this many tokens at a time. The pieces stay in the cache, and fit the gaps in the heap.
CPU_ROWS = 2048


def init_xavier(module: nn.Module) -> None:
    """Draw every matrix of `module` from Xavier's uniform distribution. Vectors stay as they are."""
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


class Linear(nn.Linear):
    """`nn.Linear`, computed by `aqt.ops.linear`, which is faster on some CPUs."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class MLP(nn.Module):
    """Three linear maps with ReLUs between them: [..., width] to [..., outputs]."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(*sizes) for sizes in pairwise((width, width, width, outputs)))

    def forward(self, tokens: Tensor) -> Tensor:
        *hidden_layers, last_layer = self.layers
        for layer in hidden_layers:
            tokens = layer(tokens).relu()
        return last_layer(tokens)


class ResidualNorm(nn.LayerNorm):
    """The end of a post-norm block: `LayerNorm(tokens + Dropout(update))`."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width)
        self.dropout = dropout

    def forward(self, tokens: Tensor, update: Tensor) -> Tensor:  # type: ignore[override]
        update, factor = drop(update, self.dropout if self.training else 0)
        return super().forward(tokens.add(update, alpha=factor))


class FeedForward(nn.Module):
    """A transformer's FFN with its residual connection and norm."""

    def __init__(self, width: int, hidden_width: int, dropout: float) -> None:
        super().__init__()
        self.expand = Linear(width, hidden_width)
        self.dropout = dropout
        self.contract = Linear(hidden_width, width)
        self.norm = ResidualNorm(width, dropout)
        init_xavier(self)

    def forward(self, tokens: Tensor) -> Tensor:
        # On a matrix, the linear map's output is no view, so the ReLU can work in place at no cost.
        rows = tokens.flatten(0, -2)
        if not runs_eagerly_on_cpu(rows) or len(rows) <= CPU_ROWS:
            return self._transform(rows).view_as(tokens)
        return torch.cat([self._transform(piece) for piece in rows.split(CPU_ROWS)]).view_as(tokens)

    def _transform(self, rows: Tensor) -> Tensor:
        hidden, factor = drop_then_relu_(self.expand(rows), self.dropout if self.training else 0)
        weight = self.contract.weight if factor == 1 else self.contract.weight * factor
        return self.norm(rows, linear(hidden, weight, self.contract.bias))
