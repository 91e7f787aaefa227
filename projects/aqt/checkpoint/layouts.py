"""Recognises and renames the checkpoints that the AQT authors released: a Deformable DETR with its alignments."""

import re

from aqt.detectors.backbones.resnet_conversion import TORCHVISION_RULES
from aqt.detectors.conversion import RenameRules, StateDict, rename_key
from aqt.detectors.deformable_detr.conversion import REPEATED_HEADS, original_rules

RELEASE_DETECTOR = "DeformableDETR"

_BACKBONE_PREFIX = "backbone.0.body."
# The release keeps its alignments inside the transformer. What these rules leave has the original detector's names.
_ADAPTER_RULES: RenameRules = (
    (r"^transformer\.", ""),
    (r"^\w+coder\.layers\.(\d+)\.(space|channel|instance)_attn\.", r"adapters.\2.blocks.\1."),
    (r"^(adapters\..*)\.cross_attn\.", r"\1.attention."),
    (r"^(adapters\..*)\.norm1\.", r"\1.attention_norm."),
    (r"^(adapters\..*)\.norm2\.", r"\1.linear_norm."),
    (r"^(space|channel|instance)_query", r"adapters.\1.query"),
    (r"^(\w+)_D\.", r"adapters.\1.classifier."),
)


def is_release(weights: StateDict) -> bool:
    """Whether the weights have the names of the AQT authors' release."""
    return "transformer.level_embed" in weights


def from_release(weights: StateDict) -> StateDict:
    """Rename the authors' weights to those of an `AdaptiveDetector`. Classifiers keep all their rows."""
    # The release lists tied modules under every name. Only with box refinement does its decoder hold the heads.
    duplicates = REPEATED_HEADS
    if "transformer.decoder.bbox_embed.0.layers.0.weight" in weights:
        duplicates = r"transformer\.decoder\.\w+_embed\."
    decoder_layers = {key.split(".")[3] for key in weights if key.startswith("transformer.decoder.layers.")}
    rules = (*_ADAPTER_RULES, *original_rules(len(decoder_layers)), (r"^(?!adapters\.)", "detector."))
    renamed = {}
    for key, value in weights.items():
        if key.startswith(_BACKBONE_PREFIX):
            renamed["detector.backbone." + rename_key(key.removeprefix(_BACKBONE_PREFIX), TORCHVISION_RULES)] = value
        elif not re.match(duplicates, key):
            renamed[rename_key(key, rules)] = value
    return renamed


def holds_detector(weights: StateDict) -> bool:
    """Whether the weights are a whole detector under aqt's or the authors' names, and not only a backbone."""
    return is_release(weights) or any(key.startswith("detector.") for key in weights)
