"""Running a model on one image, and keeping what the figures need of its inside.

Shapes: Q object queries, K classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.evaluation import inference_context
from detectron2.structures import Instances
from omegaconf import DictConfig

from aqt.checkpoint import layouts
from aqt.checkpoint.building import build_detector, check_finite
from aqt.checkpoint.weights import holds_detector
from aqt.config.classes import set_classes, source_class_names
from aqt.config.description import describe_model
from aqt.data.loaders import MapRecord
from aqt.layers.features import Features
from aqt.meta_arch import AdaptiveDetector
from aqt.meta_arch.adaptive_detector import to_instances
from aqt.runtime.errors import InputError

_DRAWN_ADAPTERS = ("aqt.adaptation.alignment.SpaceAlignment", "aqt.adaptation.alignment.InstanceAlignment")


class Inspection(NamedTuple):
    """Both `Instances` are on the CPU, with `pred_boxes` in the file's pixels, `scores` and `pred_classes`."""

    detections: Instances  # as evaluation scores them
    queries: Instances  # each object query in its order, with its best class. Without a decoder, the detections
    features: Features  # of a batch of one


@dataclass
class NamedModel:
    """A trained detector with its preprocessing, and the name that figures give it."""

    name: str
    model: AdaptiveDetector
    mapper: MapRecord  # the test-time preprocessing

    @classmethod
    def from_checkpoint(cls, name: str, checkpoint: dict[str, Any], origin: str, device: torch.device) -> "NamedModel":
        """The detector, and its space and instance queries if it has them."""
        if "architecture" not in checkpoint:
            raise InputError(f"{origin} does not describe its model. Give its recipe with --config-file.")
        weights = checkpoint["model"]
        keys = layouts.from_release(weights) if layouts.is_release(weights) else weights
        # A recipe may name a query that the file lacks. Its random weights would draw a picture all the same.
        drawn = [
            key
            for key, part in checkpoint["architecture"]["adapters"].items()
            if part["_target_"] in _DRAWN_ADAPTERS and f"adapters.{key}.query" in keys
        ]
        return cls(name, *build_detector(checkpoint, origin, device, adapters=drawn))

    @torch.no_grad()
    def inspect(self, file: str) -> Inspection:
        """It leaves the model's mode and the random generators as they are."""
        state = np.random.get_state()  # Detectron2's resize draws even from a list of one size.
        try:
            sample = self.mapper({"file_name": file})
        finally:
            np.random.set_state(state)
        detector = self.model.detector
        with inference_context(self.model):
            outputs, features = detector(*detector.preprocess([sample["image"]]))
            detections = detector.decode(outputs, self.model.settings.detections_per_image)
        (found,) = to_instances(detections, [sample])
        check_finite(found, self.name)
        (queries,) = to_instances(detector.decode_queries(outputs) or detections, [sample])
        return Inspection(found.to("cpu"), queries.to("cpu"), features)


def described(checkpoint: dict[str, Any], tree: DictConfig, origin: str) -> dict[str, Any]:
    """A checkpoint that aqt did not save, such as one of the authors', with what its recipe `tree` says of it."""
    if not holds_detector(checkpoint):
        raise InputError(f"{origin} holds no trained detector.")
    set_classes(tree, list(tree.train.init_classes) or source_class_names(tree))
    return checkpoint | describe_model(tree)


def pick[Item](items: Sequence[Item], count: int, seed: int = 0) -> list[Item]:
    """At most `count` items, the same ones each time, in their order. The first ones might all be of one video."""
    return [items[index] for index in sorted(np.random.default_rng(seed).permutation(len(items))[:count].tolist())]
