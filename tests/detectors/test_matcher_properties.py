import random
from itertools import permutations

import pytest
import torch

from aqt.detectors.set_prediction.matcher import match


def least_total(cost):
    rows = (cost if len(cost) <= cost.shape[1] else cost.T).tolist()
    choices = permutations(range(max(cost.shape)), len(rows))
    return min(sum(row[column] for row, column in zip(rows, choice, strict=True)) for choice in choices)


@pytest.mark.parametrize("seed", range(40))
def test_matches_are_one_to_one_and_as_cheap_as_any(seed):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    counts = [draw.randint(0, 5) for _ in range(draw.randint(1, 3))]
    shapes = [(draw.randint(1, 3), len(counts), max(counts), draw.randint(1, 6)) for _ in range(draw.randint(1, 2))]
    spread = draw.choice([2, 1000])  # with many ties, or few
    costs = [torch.randint(-spread, spread, shape, generator=generator).float() for shape in shapes]
    for cost in costs:
        for image, count in enumerate(counts):
            cost[:, image, count:] = -1e6  # padding must not tempt it

    for cost, matches in zip(costs, match(costs, counts), strict=True):
        for layer, (layers, images, predictions, targets) in enumerate(zip(*matches, strict=True)):
            assert (layers == layer).all()
            for image, count in enumerate(counts):
                rows, columns = targets[images == image].tolist(), predictions[images == image].tolist()
                assert len(rows) == len(set(rows)) == len(set(columns)) == min(count, cost.shape[-1])
                assert cost[layer, image, rows, columns].sum() == least_total(cost[layer, image, :count])
