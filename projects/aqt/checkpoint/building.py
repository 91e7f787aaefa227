"""Building a detector and its preprocessing from a checkpoint that describes them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from detectron2.structures import Instances

from aqt.checkpoint.structure import explain_damaged_checkpoint
from aqt.checkpoint.weights import apply_checkpoint, holds_detector
from aqt.config.description import rebuild
from aqt.data.transforms.augmentation import Mapper
from aqt.meta_arch import AdaptiveDetector
from aqt.meta_arch.partner import PARTNER_IMAGE, Partner
from aqt.runtime.errors import InputError

_TRIAL_SIDE = 96
DELIVERED_ENTRIES = ("thresholds", "partner")  # `aqt adapt` adds them after training.


def build_detector(
    checkpoint: dict[str, Any], origin: str, device: torch.device, adapters: Collection[str] = ()
) -> tuple[AdaptiveDetector, Mapper]:
    """The checkpoint's model in evaluation mode, with only the named `adapters`, and its test-time preprocessing.

    Both are tried on a small image, so that a wrong setting in the file `origin` ends here, in an `InputError`.
    The caller's random generators stay as they are.
    """
    if not holds_detector(checkpoint):
        raise InputError(f"{origin} is a backbone, and no trained detector. Train one with aqt adapt --backbone.")
    with explain_damaged_checkpoint(origin):
        architecture = checkpoint["architecture"]
        kept = {name: adapter for name, adapter in architecture["adapters"].items() if name in adapters}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # A class that the weights lack starts the same each time.
            model = rebuild(architecture | {"adapters": kept}, origin)
        apply_checkpoint(model, checkpoint, origin)
        if len(model.class_names) != model.detector.num_classes:
            raise ValueError(f"it names {len(model.class_names)} of its {model.detector.num_classes} classes")
        mapper = rebuild(checkpoint["preprocessing"], origin)
        _try_out(model.to(device).eval(), mapper, origin)
    add_delivered_parts(model, checkpoint, origin)
    if model.partner:
        mapper.other_sizes[PARTNER_IMAGE] = model.partner.mapper
    return model, mapper


def add_delivered_parts(model: AdaptiveDetector, checkpoint: dict[str, Any], origin: str) -> None:
    """Give a model that is to predict, and not to train, the checkpoint's thresholds and its partner."""
    model.chosen_thresholds = checkpoint.get("thresholds", {})
    if "partner" not in checkpoint:
        return
    saved = checkpoint["partner"]
    model.partner = build_partner(saved, f"{origin} (its partner)", model.class_names, model.device)
    with explain_damaged_checkpoint(origin):
        scores = [saved["score_shares"][name] for name in model.class_names]
        corners = [saved["corner_shares"][name] for name in model.class_names]
    model.partner.set_shares(scores, corners)


def check_can_partner(checkpoint: dict[str, Any], origin: str) -> None:
    """Refuse weights that are not one whole detector."""
    if "architecture" not in checkpoint or "partner" in checkpoint or not holds_detector(checkpoint):
        raise InputError(f"{origin} cannot be fused with. Give one whole detector that aqt or transformers saved.")


def build_partner(checkpoint: dict[str, Any], origin: str, class_names: Sequence[str], device: torch.device) -> Partner:
    """The checkpoint's detector as the partner of a model with these classes. Its shares are still 0."""
    check_can_partner(checkpoint, origin)
    model, mapper = build_detector(checkpoint, origin, device)
    count = model.settings.detections_per_image
    return Partner(model.detector, mapper, own_classes=model.class_names, class_names=class_names, count=count).eval()


def check_finite(found: Instances, origin: str) -> None:
    """Refuse detections with NaN or infinity, which a threshold would drop silently and JSON cannot hold."""
    if not (found.scores.isfinite().all() and found.pred_boxes.tensor.isfinite().all()):
        raise InputError(
            f"{origin} gives detections with NaN or infinity. Its weights are damaged, "
            "or too large for a precision below float32."
        )


@torch.no_grad()
def _try_out(model: AdaptiveDetector, mapper: Mapper, origin: str) -> None:
    """Run the preprocessing and the model on a blank image, and raise if either gives nothing usable."""
    pixels = np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8)
    state = np.random.get_state()  # Detectron2's resize draws even from a list of one size.
    try:
        resized = mapper.from_pixels(pixels)["image"]
    finally:
        np.random.set_state(state)
    if 1 in resized.shape:
        raise ValueError("its preprocessing leaves nothing of an image")
    # Not resized, to be quick. Two, since a group norm refuses a batch with only one value a group.
    output, _ = model([{"image": torch.from_numpy(pixels).permute(2, 0, 1)}] * 2)
    if not len(output["instances"]):
        raise ValueError("its model makes no detections")
    check_finite(output["instances"], origin)
