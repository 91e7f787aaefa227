import copy

import torch

from aqt.solver.muon import MuonAndAdamW, orthogonalised


def test_singular_values_come_near_1_in_either_shape():
    torch.manual_seed(0)
    matrix = torch.randn(8, 40) * torch.logspace(0, -1.5, 8)[:, None]
    for each in (matrix, matrix.T):
        values = torch.linalg.svdvals(orthogonalised(each))
        assert orthogonalised(each).shape == each.shape and 0.6 < values.min() <= values.max() < 1.25


def test_it_moves_matrices_as_pytorch_s_muon_and_the_rest_as_adamw():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(12, 8), torch.randn(50, 12)
    peer, start = copy.deepcopy(layer), layer.weight.detach().clone()
    ours = [MuonAndAdamW([{"params": list(layer.parameters()), "lr": 0.01}], {layer.weight}, weight_decay=0.1)]
    theirs = [
        torch.optim.Muon([peer.weight], lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([peer.bias], lr=0.01, weight_decay=0.1),
    ]
    for model, optimizers in ((layer, ours), (peer, theirs)):
        for _ in range(3):
            model.zero_grad()
            (model(inputs) - 1).square().mean().backward()
            for optimizer in optimizers:
                optimizer.step()
    assert (layer.weight - peer.weight).norm() < 0.05 * (layer.weight - start).norm()  # Theirs is in bfloat16.
    torch.testing.assert_close(layer.bias, peer.bias, atol=1e-4, rtol=0)
