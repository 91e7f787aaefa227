import pytest
import torch

from aqt.ops import drop, drop_then_relu_


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_gradient_meets_the_same_mask(dtype):
    torch.manual_seed(0)
    tensor = (torch.rand(333, 257, dtype=dtype) + 1).T.requires_grad_()
    result, probe = drop(tensor, 0.25)[0], torch.randn(257, 333, dtype=dtype)
    kept = result != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert result.equal(tensor * kept)
    assert torch.autograd.grad(result, tensor, probe)[0].equal(probe * kept)


def test_masks_follow_the_seed_and_are_uncorrelated():
    ones = torch.ones(2**20)
    torch.manual_seed(0)
    first, second = drop(ones, 0.5)[0] - 0.5, drop(ones, 0.5)[0] - 0.5
    torch.manual_seed(0)
    assert (drop(ones, 0.5)[0] - 0.5).equal(first)
    for other in (second, *(first.roll(lag) for lag in (1, 2, 256, 1024, 2**14))):
        assert abs(4 * (first * other).mean()) < 4 / 2**10  # four standard deviations


def test_drop_then_relu_passes_gradients_only_where_it_passes_values():
    torch.manual_seed(0)
    tensor = torch.randn(100, 1000, requires_grad=True)
    result, factor = drop_then_relu_(tensor * 1, 0.2)
    assert factor == 1.25
    passed = result != 0
    assert passed.float().mean().item() == pytest.approx(0.4, abs=0.01)
    assert result.equal(tensor.relu() * passed)
    assert torch.autograd.grad(result.sum(), tensor)[0].equal(passed.float())
