"""Muon (Jordan et al., 2024), with which a head on frozen features learns in fewer steps than with AdamW.

PyTorch's own takes no convolutions, and computes in bfloat16, which is very slow on a CPU without it.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_ADAM_RMS = 0.2  # An update of this size lets it share AdamW's learning rate (Liu et al., 2025).


class MuonAndAdamW(torch.optim.AdamW):
    """Muon for the weights in `matrices`, and AdamW for all other parameters."""

    def __init__(self, groups: list[dict[str, Any]], matrices: set[Tensor], weight_decay: float) -> None:
        super().__init__(groups, weight_decay=weight_decay)
        self.matrices = matrices

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self.matrices and weight.grad is not None:
                    self._update(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # So AdamW leaves it alone.
        super().step()

    def _update(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW expects a step in every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))
        size = _ADAM_RMS * max(direction.shape) ** 0.5
        weight.mul_(1 - lr * weight_decay).sub_(direction.reshape(weight.shape), alpha=lr * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, whose singular values are all near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
