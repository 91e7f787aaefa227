"""Chooses the images that a figure shows."""

from collections.abc import Sequence

import numpy as np


def random_subset[Item](items: Sequence[Item], count: int, seed: int = 0) -> list[Item]:
    """At most `count` of the items, in their order, and the same ones on every call.

    They are drawn at random because the first ones might all come from one video.
    """
    chosen = np.random.default_rng(seed).permutation(len(items))[:count]
    return [items[index] for index in sorted(chosen.tolist())]
