import pytest
import torch
import torch.nn.functional as F
from torch import nn

from aqt.adaptation.channel import ChannelPooling
from aqt.adaptation.query import QueryAttention
from aqt.adaptation.reversal import reverse
from aqt.layers.grid import TokenGrid


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_the_folded_attention_is_multihead_attention_behind_a_reversal(dropout):
    torch.manual_seed(0)
    ours, theirs = (
        QueryAttention(12, 3, dropout).double(),
        nn.MultiheadAttention(12, 3, dropout, batch_first=True),
    )
    nn.init.normal_(ours.in_proj_bias)
    theirs.double().load_state_dict(ours.state_dict())
    query, tokens, position = inputs = [
        torch.randn(*shape, 12, dtype=torch.float64, requires_grad=True) for shape in ((2,), (2, 7), (1, 7))
    ]
    padding = torch.arange(7) >= torch.tensor([[7], [4]])

    torch.manual_seed(1)  # Both then draw the same dropout mask.
    result = ours(query, tokens, position, padding)
    torch.manual_seed(1)
    expected = theirs(query[:, None], reverse(tokens + position), reverse(tokens), padding)[0][:, 0]

    torch.testing.assert_close(result, expected)
    probe = torch.randn_like(result)
    torch.testing.assert_close(
        torch.autograd.grad(result, [*inputs, *ours.parameters()], probe),
        torch.autograd.grad(expected, [*inputs, *theirs.parameters()], probe),
    )


@pytest.mark.parametrize("side", [1, 5, 16])
def test_channel_pooling_is_adaptive_pooling_of_the_unpadded_map(side):
    torch.manual_seed(0)
    maps = [torch.randn(3, 4, *shape) for shape in ((37, 23), (3, 2))]
    grid = TokenGrid(maps, [(296, 184), (100, 131), (9, 1)], (296, 184))
    pooled = ChannelPooling(grid, side)(torch.cat([level.flatten(2).transpose(1, 2) for level in maps], dim=1))
    for image, levels in enumerate(grid.unpadded.int().tolist()):
        for level, (columns, rows) in enumerate(levels):
            expected = F.adaptive_avg_pool2d(maps[level][image, :, :rows, :columns], side)
            torch.testing.assert_close(pooled[image, level], expected.flatten(1))
