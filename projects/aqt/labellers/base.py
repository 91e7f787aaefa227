"""The interface of a labeller."""

from collections.abc import Sequence
from typing import Protocol

from detectron2.structures import Instances

from aqt.data.streams import Sample


class Labeller(Protocol):
    """Anything that finds objects in images: the averaged model, another detector, or several together."""

    def __call__(self, samples: Sequence[Sample], /) -> list[Instances]:
        """Detect in each sample's `image`, RGB [3, H, W] in 0..255.

        Returns:
            For each image: `pred_boxes` in the pixels of `image`, `scores` in 0..1, and `pred_classes` numbered as in
            the model that is trained. They are best first and without duplicates, with no threshold applied.
        """
        ...
