"""The two ways in which the decoder gets its first queries.

Shapes: B images, T tokens of all levels, Q queries, C channels.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from aqt.detectors.deformable_detr.heads import Heads
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.layers.blocks import init_xavier
from aqt.layers.grid import TokenGrid, sine_features
from aqt.layers.precision import without_autocast


class Queries(NamedTuple):
    """The decoder's input, and in a two-stage detector the encoder's proposals that it was chosen from."""

    position: Tensor  # [B, Q, C]
    content: Tensor  # [B, Q, C]
    references: Tensor  # [B, Q, 2] points or [B, Q, 4] boxes
    proposals: Predictions | None = None


class LearnedQueries(nn.Module):
    """Learned object queries and reference points, which are the same for every image."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(count, 2 * width))
        self.reference = nn.Linear(width, 2)
        nn.init.xavier_uniform_(self.reference.weight)
        nn.init.zeros_(self.reference.bias)

    def forward(self, memory: Tensor, grid: TokenGrid) -> Queries:
        """Return the queries for a batch. Of `memory` [B, T, C], only the batch size and device matter."""
        position, content = self.embedding.expand(memory.shape[0], -1, -1).chunk(2, dim=-1)
        with without_autocast(memory.device):
            return Queries(position, content, self.reference(position).sigmoid())


class ProposedQueries(nn.Module):
    """The queries of a two-stage detector: every encoder token proposes a box, and the best become queries."""

    def __init__(self, width: int, count: int, heads: Heads) -> None:
        super().__init__()
        self.count = count
        self.token_map = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.query_map = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.LayerNorm(2 * width))
        init_xavier(self)
        self.heads = heads

    def forward(self, memory: Tensor, grid: TokenGrid) -> Queries:
        """Score a proposal for each token of `memory` [B, T, C], and make queries of the best."""
        centres = grid.centres()
        sides = [torch.full_like(level, 0.05 * 2**index) for index, level in enumerate(grid.split(centres))]
        anchors = torch.cat((centres, torch.cat(sides, dim=1)), dim=-1)  # [B, T, 4]
        # This covers padded tokens too: their centres lie beyond 1.
        unusable = ((anchors <= 0.01) | (anchors >= 0.99)).any(dim=-1, keepdim=True)
        logits, boxes = self.heads(
            self.token_map(memory.masked_fill(unusable, 0)), anchors.logit().masked_fill(unusable, torch.inf)
        )

        best = logits[..., 0].topk(torch.sym_min(self.count, memory.shape[1]), dim=1).indices
        references = boxes.detach().gather(1, best[..., None].expand(-1, -1, 4))
        code = sine_features(references, memory.shape[-1] // 2).flatten(2)
        position, content = self.query_map(code).to(references.dtype).chunk(2, dim=-1)
        return Queries(position, content, references, Predictions(logits[None], boxes[None]))
