"""What the converters of transformers' DETR and its descendants share."""

import re
from typing import Any

from aqt.detectors.backbones.resnet_conversion import TRANSFORMERS_RULES, transformers_resnet_settings
from aqt.detectors.conversion import RenameRules, StateDict, rename_key

_BACKBONE_PREFIX = r"^model\.backbone\.(conv_encoder\.)?model\."
_BACKBONE_RULES: RenameRules = ((_BACKBONE_PREFIX, ""), *TRANSFORMERS_RULES, ("^", "backbone."))
# The optional groups cover the differences between files of transformers 4 and 5.
_SHARED_RULES: RenameRules = (
    (r"^model\.", ""),
    (r"^(\w+coder)\.layers\.", r"\1."),
    (r"\.(mlp\.)?fc1\.", ".ffn.expand."),
    (r"\.(mlp\.)?fc2\.", ".ffn.contract."),
    (r"\.final_layer_norm\.", ".ffn.norm."),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.self_attn", ".self_attention"),
    (r"\.encoder_attn", ".cross_attention"),
)
# With transformers' other choices, the same weights compute something else.
_REQUIRED = {"activation_function": "relu", "position_embedding_type": "sine", "dilation": False}


def rename_weights(weights: StateDict, own_rules: RenameRules) -> StateDict:
    """Rename a transformers detector's weights. `own_rules` follow the shared ones, and skip the backbone."""
    renamed = {}
    for key, value in weights.items():
        if re.match(_BACKBONE_PREFIX, key):
            renamed[rename_key(key, _BACKBONE_RULES)] = value
        else:
            renamed[rename_key(key, (*_SHARED_RULES, *own_rules))] = value
    return renamed


def shared_settings(config: dict[str, Any], state_dict: StateDict) -> dict[str, Any]:
    """The YAML keys of `TransformerSettings` and of the ResNet, from config.json and the renamed weights.

    Raises ValueError for a choice in `config` that aqt cannot build.
    """
    required = dict(_REQUIRED)
    for size in ("attention_heads", "ffn_dim", "n_points"):  # aqt's encoder and decoder share these.
        if f"encoder_{size}" in config:
            required[f"decoder_{size}"] = config[f"encoder_{size}"]
    for key, value in required.items():
        if config.get(key, value) != value:
            raise ValueError(f"it has {key} {config[key]!r}, but aqt can build only {value!r}.")
    return transformers_resnet_settings(config, state_dict) | {
        "MODEL.DETECTOR.WIDTH": config["d_model"],
        "MODEL.DETECTOR.HEADS": config["encoder_attention_heads"],
        "MODEL.DETECTOR.ENCODER_LAYERS": config["encoder_layers"],
        "MODEL.DETECTOR.DECODER_LAYERS": config["decoder_layers"],
        "MODEL.DETECTOR.FFN_WIDTH": config["encoder_ffn_dim"],
        "MODEL.DETECTOR.QUERIES": config["num_queries"],
    }
