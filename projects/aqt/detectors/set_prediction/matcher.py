"""One-to-one assignment of predictions to labelled boxes.

Shapes: D layers, B images, Q predictions, N padded boxes, M matches in each layer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


class Matches(NamedTuple):
    """The layer, image, prediction and labelled box of each match, as indices [D, M]."""

    layer: Tensor
    image: Tensor
    prediction: Tensor
    target: Tensor


def match(costs: Sequence[Tensor], counts: Sequence[int]) -> list[Matches]:
    """Solve every layer and image of each [D, B, N, Q] cost, with one transfer from the device.

    Only the first `counts[image]` boxes of an image are matched, and at most Q of them.
    """
    # A diverged model must show as a non-finite loss, which the trainer handles, not as an error in SciPy.
    joined = torch.cat([cost.flatten() for cost in costs]).nan_to_num(1e9, 1e9, -1e9).cpu()
    results = []
    for cost, flat in zip(costs, joined.split([cost.numel() for cost in costs]), strict=True):
        indices = []
        for layer, images in enumerate(flat.view(cost.shape).numpy()):
            for image, count in enumerate(counts):
                target, prediction = linear_sum_assignment(images[image, :count])
                indices.append(np.stack(np.broadcast_arrays(layer, image, prediction, target)))
        stacked = torch.from_numpy(np.concatenate(indices, axis=1)).to(cost.device, non_blocking=True)
        results.append(Matches(*stacked.view(4, len(cost), stacked.shape[1] // len(cost))))
    return results
