"""Runs a model on one image, and keeps the detections, object queries and features that figures show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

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
from aqt.runtime.process_state import keeping_numpy_random_state

_DRAWN_ADAPTERS = ("aqt.adaptation.alignment.SpaceAlignment", "aqt.adaptation.alignment.InstanceAlignment")


class Inspection(NamedTuple):
    """What a model found in one image, and its features there.

    Both `Instances` are on the CPU, with `pred_boxes` in the file's pixels, `scores` and `pred_classes`.
    """

    detections: Instances  # as evaluation scores them
    queries: Instances  # each object query in its order, with its best class. Without `decode_queries`, the detections
    features: Features  # of a batch of one


@dataclass
class NamedModel:
    """A trained detector with its preprocessing, and the name that figures give it."""

    name: str
    model: AdaptiveDetector
    mapper: MapRecord  # the test-time preprocessing

    @classmethod
    def from_checkpoint(cls, name: str, checkpoint: dict[str, Any], origin: str, device: torch.device) -> "NamedModel":
        """Build the detector of the checkpoint that was read from `origin`, with any space and instance queries."""
        if "architecture" not in checkpoint:
            raise InputError(f"{origin} does not describe its model. Give its recipe with --config-file.")
        weights = checkpoint["model"]
        keys = layouts.from_release(weights) if layouts.is_release(weights) else weights
        drawn = []
        for key, adapter in checkpoint["architecture"]["adapters"].items():
            # A recipe may name a query that the file lacks. Its random weights would draw a picture all the same.
            if adapter["_target_"] in _DRAWN_ADAPTERS and f"adapters.{key}.query" in keys:
                drawn.append(key)
        return cls(name, *build_detector(checkpoint, origin, device, adapters=drawn))

    @torch.no_grad()
    def inspect(self, file: str) -> Inspection:
        """Run the model on an image file. The model's mode and the random generators stay as they are."""
        with keeping_numpy_random_state():  # Detectron2's resize draws even from a list of one size.
            sample = self.mapper({"file_name": file})
        detector = self.model.detector
        with inference_context(self.model):
            outputs, features = detector(*detector.preprocess([sample["image"]]))
            detections = detector.decode(outputs, self.model.settings.detections_per_image)
            partner = self.model.partner
            if partner:
                detections = partner.fuse(detections, partner.detect([partner.image_of(sample)]))
        (found,) = to_instances(detections, [sample])
        check_finite(found, self.name)
        queries = found = found.to("cpu")
        decoded_queries = detector.decode_queries(outputs)
        if decoded_queries is not None:
            queries = to_instances(decoded_queries, [sample])[0].to("cpu")
        return Inspection(found, queries, features)


def with_recipe_metadata(checkpoint: dict[str, Any], tree: DictConfig, origin: str) -> dict[str, Any]:
    """Add the classes, architecture and preprocessing of the recipe `tree` to a checkpoint that aqt did not save."""
    if not holds_detector(checkpoint):
        raise InputError(f"{origin} holds no trained detector.")
    set_classes(tree, list(tree.train.init_classes) or source_class_names(tree))
    return checkpoint | describe_model(tree)
