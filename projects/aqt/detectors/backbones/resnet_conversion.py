"""Converts the ResNets of torchvision, timm and transformers to Detectron2's. It does not import Detectron2."""

import re
from typing import Any

from aqt.detectors.conversion import RenameRules, StateDict, rename_key

# From torchvision's and timm's names to Detectron2's.
TORCHVISION_RULES: RenameRules = (
    (r"^(conv1|bn1)\.", r"stem.\1."),
    (r"^layer1\.", "res2."),
    (r"^layer2\.", "res3."),
    (r"^layer3\.", "res4."),
    (r"^layer4\.", "res5."),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
)
# A detector of transformers holds timm's ResNet or transformers' own, which first gets timm's names.
TRANSFORMERS_RULES: RenameRules = (
    (r"^embedder\.embedder\.", "layer.0."),
    *((rf"^encoder\.stages\.{stage}\.layers\.", f"layer{stage + 1}.") for stage in range(4)),
    *((rf"\blayer\.{index}\.convolution\.", f"conv{index + 1}.") for index in range(3)),
    *((rf"\blayer\.{index}\.normalization\.", f"bn{index + 1}.") for index in range(3)),
    (r"\.shortcut\.convolution\.", ".downsample.0."),
    (r"\.shortcut\.normalization\.", ".downsample.1."),
    *TORCHVISION_RULES,
)
# By whether the blocks are bottlenecks, and by the number of blocks in the stage res4.
_DEPTHS = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101, (True, 36): 152}


def is_resnet(weights: StateDict) -> bool:
    """Whether the weights are those of an ImageNet ResNet from torchvision or timm."""
    return "layer1.0.conv1.weight" in weights


def from_resnet(weights: StateDict) -> StateDict:
    """Rename an ImageNet ResNet's weights to those of a Detectron2 ResNet, and drop its classifier."""
    return {rename_key(key, TORCHVISION_RULES): value for key, value in weights.items() if not key.startswith("fc.")}


def resnet_settings(weights: StateDict) -> dict[str, Any]:
    """The YAML keys of the ResNet among `weights`, which have Detectron2's names. Raises KeyError if there is none."""
    has_bottlenecks = any(key.endswith("res2.0.conv3.weight") for key in weights)
    res4_blocks = set()
    for key in weights:
        res4_blocks.update(re.findall(r"\bres4\.(\d+)\.", key))
    return {
        "MODEL.RESNETS.DEPTH": _DEPTHS[has_bottlenecks, len(res4_blocks)],
        "MODEL.RESNETS.RES2_OUT_CHANNELS": 256 if has_bottlenecks else 64,
    }


def transformers_resnet_settings(config: dict[str, Any], weights: StateDict) -> dict[str, Any]:
    """The YAML keys of the ResNet in a transformers detector, from its config.json and its renamed weights."""
    backbone_config = config.get("backbone_config") or {}
    stage_names = [f"res{stage + 1}" for stage in backbone_config.get("out_indices") or [2, 3, 4]]
    levels = config.get("num_feature_levels", 1)
    return resnet_settings(weights) | {
        "MODEL.RESNETS.STRIDE_IN_1X1": backbone_config.get("downsample_in_bottleneck", False),
        "MODEL.RESNETS.OUT_FEATURES": stage_names[-levels:],
    }
