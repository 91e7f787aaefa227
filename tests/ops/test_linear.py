import pytest
import torch
import torch.nn.functional as F

from aqt.ops import linear


@pytest.mark.parametrize("shape", [(3, 20), (300, 20), (2, 257, 20), (0, 20)])
@pytest.mark.parametrize("strided", [False, True])
def test_it_equals_pytorchs_in_float64(shape, strided):
    torch.manual_seed(0)
    tokens = torch.randn(*shape, 2)[..., 0] if strided else torch.randn(shape)
    inputs = tokens, torch.randn(7, 20), torch.randn(7)

    def results(function, dtype):
        leaves = [each.detach().to(dtype).requires_grad_() for each in inputs]
        output = function(*leaves).relu_()
        return [each.double() for each in (output, *torch.autograd.grad(output.sum(), leaves))]

    torch.testing.assert_close(results(linear, torch.float32), results(F.linear, torch.float64), rtol=1e-5, atol=1e-4)
