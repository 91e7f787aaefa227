import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode

from aqt.ops import conv2d


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("shape", "outputs", "side", "stride", "is_winograd"),
    [
        ((2, 32, 17, 23), 64, 3, 1, True),
        ((1, 96, 20, 20), 32, 3, 1, True),
        ((1, 32, 1, 401), 32, 3, 1, True),
        ((65, 32, 3, 2), 32, 3, 1, True),
        ((1, 32, 5, 5), 32, 3, 1, False),
        ((1, 24, 21, 22), 32, 3, 1, False),
        ((2, 32, 21, 22), 24, 3, 2, False),
        ((1, 3, 5, 30), 8, 7, 2, False),
        ((2, 32, 21, 22), 8, 1, 2, False),
    ],
)
def test_results_and_gradients_against_float64(shape, outputs, side, stride, is_winograd, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps, weight = (torch.randn(size).to(memory_format=layout) for size in (shape, (outputs, shape[1], side, side)))
    inputs = [tensor.requires_grad_() for tensor in (maps, weight, torch.randn(outputs))]
    geometry = (stride,) * 2, (side // 2,) * 2, (1, 1), 1
    result, expected = (
        conv2d(*inputs, *geometry),
        F.conv2d(*(tensor.double() for tensor in inputs), *geometry),
    )
    assert ("Winograd" in result.grad_fn.name()) == is_winograd

    probe = torch.randn(expected.shape)
    ours = (
        result,
        *torch.autograd.grad(result.add_(0), inputs, probe),
    )  # Backbones change the result in place.
    for found, exact in zip(ours, (expected, *torch.autograd.grad(expected, inputs, probe)), strict=True):
        assert (found - exact).abs().max() < 2e-5 * exact.abs().max()


def test_fake_tensors_do_not_reach_the_kernel():
    with FakeTensorMode():
        result = conv2d(torch.empty(1, 32, 40, 40), torch.empty(64, 32, 3, 3), torch.empty(64), *[(1, 1)] * 3, 1)
    assert result.shape == (1, 64, 40, 40)
