import pytest
import torch
import torch.nn.functional as F

from aqt.layers.frozen_linear import FrozenLinear, int8_products
from aqt.ops.int8_linear import IS_AVAILABLE, Int8Linear

pytestmark = pytest.mark.skipif(not IS_AVAILABLE, reason="needs AVX2")


def error(found, expected):
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@pytest.mark.parametrize(("inputs", "outputs"), [(768, 96), (37, 21)])
def test_tokens_of_any_size_are_close_and_do_not_affect_each_other(inputs, outputs):
    torch.manual_seed(0)
    weight, bias = torch.randn(outputs, inputs), torch.randn(outputs)
    tokens = torch.randn(1, 5, inputs) * torch.tensor([1, 1e4, 1e-3, 0, 30])[:, None]
    linear = Int8Linear(weight, bias)
    assert error(linear(tokens), F.linear(tokens, weight, bias)) < 0.03
    torch.testing.assert_close(linear(tokens[:, :1]), linear(tokens)[:, :1])


def test_the_largest_products_do_not_overflow():
    found = Int8Linear(torch.ones(16, 256), torch.zeros(16))(torch.ones(3, 256))
    torch.testing.assert_close(found, torch.full((3, 16), 256.0))


@torch.no_grad()
def test_a_frozen_layer_is_exact_unless_asked_and_follows_new_weights():
    torch.manual_seed(0)
    layer, other, tokens = FrozenLinear(64, 32), FrozenLinear(64, 32), torch.randn(4, 64)
    with int8_products(True):
        approximate = layer(tokens)
    assert 0 < error(approximate, layer(tokens)) < 0.03
    layer.load_state_dict(other.state_dict())
    expected = other(tokens)
    with int8_products(True):
        assert error(layer(tokens), expected) < 0.03
