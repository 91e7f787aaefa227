"""The CPU kernels against float64, at seeded random shapes."""

import random

import pytest
import torch
import torch.nn.functional as F

from aqt.ops import conv2d
from tests.ops.problems import make_problem


def assert_near(results, expected):
    for found, exact in zip(results, expected, strict=True):
        assert (found - exact).abs().max() <= 2e-5 * exact.abs().max()


@pytest.mark.parametrize("seed", range(12))
def test_attention(seed):
    draw = random.Random(seed)
    problem = make_problem(
        level_shapes=[(draw.randint(1, 12), draw.randint(1, 12)) for _ in range(draw.randint(1, 4))],
        batch=draw.randint(1, 3),
        queries=draw.randint(1, 60),
        heads=draw.randint(1, 4),
        width=32,
        points=draw.choice([2, 4]),  # each count, like each width, takes seconds to compile
    )
    assert_near(problem.solve("numba"), problem.map(torch.Tensor.double).solve("reference"))


@pytest.mark.parametrize("seed", range(8))
def test_winograd_convolution(seed):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    channels, outputs, height = 32 * draw.randint(1, 2), 32 * draw.randint(1, 2), draw.randint(1, 30)
    shapes = (draw.randint(1, 3), channels, height, 400 // height + draw.randint(1, 9)), (outputs, channels, 3, 3)
    inputs = [torch.randn(shape, generator=generator).requires_grad_() for shape in (*shapes, (outputs,))]
    geometry = (1, 1), (1, 1), (1, 1), 1
    result, expected = conv2d(*inputs, *geometry), F.conv2d(*(tensor.double() for tensor in inputs), *geometry)
    assert "Winograd" in result.grad_fn.name()
    probe = torch.randn(result.shape, generator=generator)
    assert_near(*([output, *torch.autograd.grad(output, inputs, probe)] for output in (result, expected)))
