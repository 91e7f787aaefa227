"""Random inputs for deformable attention."""

from typing import NamedTuple

import torch
from torch import Tensor

from aqt.ops import deformable_attention


class Problem(NamedTuple):
    value: Tensor
    level_shapes: list[tuple[int, int]]
    locations: Tensor
    weights: Tensor
    grad_output: Tensor

    def map(self, change):
        return Problem(*(change(field) if isinstance(field, Tensor) else field for field in self))

    def leaves(self):
        return tuple(x.detach().requires_grad_() for x in (self.value, self.locations, self.weights))

    def solve(self, backend, attend=deformable_attention):
        """The output, and the gradients of value, locations and weights."""
        value, locations, weights = self.leaves()
        output = attend(value, self.level_shapes, locations, weights, backend=backend)
        return output, *torch.autograd.grad(output, (value, locations, weights), self.grad_output)


def make_problem(
    level_shapes=((5, 7), (3, 2)),
    batch=2,
    queries=5,
    heads=2,
    width=32,
    points=2,
    dtype=torch.float32,
    device="cpu",
):
    """Samples reach two cells beyond each map. They avoid cell centres, where the gradient jumps."""
    generator = torch.Generator().manual_seed(0)
    precision = torch.promote_types(dtype, torch.float32)
    options = {"generator": generator, "dtype": precision}
    samples = (batch, queries, heads, len(level_shapes), points)
    sizes = torch.tensor(level_shapes).flip(1)[:, None]
    cells = (torch.rand(*samples, 2, **options) * (sizes + 3)).floor() - 2
    problem = Problem(
        value=torch.randn(batch, int(sizes.prod(2).sum()), heads, width, **options).to(dtype),
        level_shapes=list(level_shapes),
        locations=(cells + 0.51 + 0.98 * torch.rand(*samples, 2, **options)) / sizes,
        weights=torch.randn(samples, **options),
        grad_output=torch.randn(batch, queries, heads * width, **options).to(dtype),
    )
    return problem.map(lambda tensor: tensor.to(device))
