"""Converts a Deformable DETR that has the original implementation's names, or that transformers saved."""

import re
from typing import Any

import torch

from aqt.detectors.conversion import RenameRules, StateDict
from aqt.detectors.set_prediction.conversion import rename_weights, shared_settings

# Without box refinement, all decoder layers share one pair of heads, which a file may list once for each layer.
REPEATED_HEADS = r"(class|bbox)_embed\.[1-9]"

_ORIGINAL_RULES: RenameRules = (
    (r"^(\w+coder)\.layers\.", r"\1."),
    (r"^(encoder\.\d+)\.self_attn\.", r"\1.attention."),
    (r"^(encoder\.\d+)\.norm1\.", r"\1.attention_norm."),
    (r"^(encoder\.\d+)\.norm2\.", r"\1.ffn.norm."),
    (r"^(decoder\.\d+)\.(self|cross)_attn\.", r"\1.\2_attention."),
    (r"^(decoder\.\d+)\.norm1\.", r"\1.cross_attention_norm."),
    (r"^(decoder\.\d+)\.norm2\.", r"\1.self_attention_norm."),
    (r"^(decoder\.\d+)\.norm3\.", r"\1.ffn.norm."),
    (r"\.linear1\.", ".ffn.expand."),
    (r"\.linear2\.", ".ffn.contract."),
    (r"\.(?:sampling|attention)_(offsets|weights)\.", r".\1."),
    (r"\.(value|output)_proj\.", r".\1."),
    (r"^input_proj\.", "neck."),
    (r"^level_embed$", "level_embedding"),
    (r"^query_embed\.weight$", "queries.embedding"),
    (r"^reference_points\.", "queries.reference."),
    (r"^enc_output\.", "queries.token_map.0."),
    (r"^enc_output_norm\.", "queries.token_map.1."),
    (r"^pos_trans\.", "queries.query_map.0."),
    (r"^pos_trans_norm\.", "queries.query_map.1."),
    (r"^class_embed\.(\d+)\.", r"heads.\1.classifier."),
    (r"^bbox_embed\.(\d+)\.", r"heads.\1.box."),
)
# From transformers' names to the original's, where they differ.
_TRANSFORMERS_RULES: RenameRules = (
    (r"^(encoder\.\d+)\.self_attention", r"\1.attention"),
    (r"_layer_norm\.", "_norm."),
    (r"^query_position_embeddings\.", "query_embed."),
    (r"^decoder\.(class|bbox)_embed\.", r"\1_embed."),
)


def original_rules(decoder_layers: int) -> RenameRules:
    """The rules from the original's keys, without their prefix "transformer.", to those of `DeformableDETR`."""
    # The original keeps the proposals' heads as one more pair after the decoder's.
    return (*_ORIGINAL_RULES, (rf"^heads\.{decoder_layers}\.", "queries.heads."))


def convert_deformable_detr(config: dict[str, Any], weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """The YAML keys and the state dict of the `DeformableDETR` that equals transformers' model."""
    decoder_layers, refines_boxes = config["decoder_layers"], config["with_box_refine"]
    if not refines_boxes:
        weights = {key: value for key, value in weights.items() if not re.match(REPEATED_HEADS, key)}
    state_dict = rename_weights(weights, (*_TRANSFORMERS_RULES, *original_rules(decoder_layers)))
    if refines_boxes:
        _copy_tied_heads(state_dict, decoder_layers)
    _join_projections(state_dict)

    settings = shared_settings(config, state_dict) | {
        "MODEL.DETECTOR.LEVELS": config["num_feature_levels"],
        "MODEL.DETECTOR.POINTS": config["encoder_n_points"],
        "MODEL.DETECTOR.BOX_REFINEMENT": refines_boxes,
        "MODEL.DETECTOR.TWO_STAGE": config["two_stage"],
    }
    if config["two_stage"]:
        settings["MODEL.DETECTOR.QUERIES"] = config["two_stage_num_proposals"]
    return settings, state_dict


def _copy_tied_heads(state_dict: StateDict, decoder_layers: int) -> None:
    """Give each decoder layer its heads. Where they share their weights, transformers saves only the first."""
    for key in list(state_dict):
        if key.startswith("heads.0."):
            for layer in range(1, decoder_layers):
                state_dict.setdefault(key.replace(".0.", f".{layer}.", 1), state_dict[key])


def _join_projections(state_dict: StateDict) -> None:
    """Join each attention's query, key and value projections, as `nn.MultiheadAttention` holds them."""
    for key in list(state_dict):
        if ".q_proj." in key:
            projections = [state_dict.pop(key.replace(".q_proj.", f".{name}_proj.")) for name in "qkv"]
            state_dict[key.replace(".q_proj.", ".in_proj_")] = torch.cat(projections)
