"""Converts a DINOv2 or DINOv3 that transformers saved into a `DinoBackbone`."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from aqt.detectors.conversion import StateDict

# The names that the two families, and transformers' releases, give the same layers.
_SYNONYMS = (
    (r"^(dinov2\w*\.|model\.|encoder\.)+", ""),
    (r"attention\.attention\.(q|k|v)(?:uery|ey|alue)\.", r"attention.\1_proj."),
    (r"attention\.output\.dense\.", "attention.o_proj."),
    (r"mlp\.(fc1|weights_in)\.", "mlp.up_proj."),
    (r"mlp\.(fc2|weights_out)\.", "mlp.down_proj."),
    (r"patch_embeddings\.projection\.", "patch_embeddings."),
    (r"^layernorm\.", "norm."),
)


def convert_dino(config: dict[str, Any], saved: StateDict) -> tuple[dict[str, Any], StateDict]:
    """The YAML keys of a detector with this backbone, and the backbone's weights under the prefix "backbone."."""
    weights = {}
    for key, value in saved.items():
        for pattern, replacement in _SYNONYMS:
            key = re.sub(pattern, replacement, key)
        weights[key] = value.float()
    is_gated = bool(config.get("use_swiglu_ffn") or config.get("use_gated_mlp"))
    expected_activation = "silu" if config.get("use_gated_mlp") else "gelu"
    if not config.get("use_swiglu_ffn") and config.get("hidden_act", "gelu") != expected_activation:
        raise ValueError(f"its hidden_act is {config['hidden_act']!r}, but aqt can build only {expected_activation!r}")

    state = _embeddings(weights) | _copied(weights, "norm", "norm")
    for index in range(config["num_hidden_layers"]):
        for key, value in _block(weights, f"layer.{index}").items():
            state[f"blocks.{index}.{key}"] = value
    is_rotary = "positions" not in state
    shape = {
        "WIDTH": config["hidden_size"],
        "LAYERS": config["num_hidden_layers"],
        "HEADS": config["num_attention_heads"],
        "MLP_WIDTH": state["blocks.0.contract.weight"].shape[1],
        "GATED": is_gated,
        "PATCH": state["patch_embedding.weight"].shape[-1],
        "REGISTERS": state["prefix"].shape[1] - 1,
        "POSITIONS": 0 if is_rotary else state["positions"].shape[-1],
        "ROPE_BASE": config.get("rope_theta", 100.0) if is_rotary else 0.0,
        "NORM_EPS": config["layer_norm_eps"],
    }
    settings = {f"MODEL.DETECTOR.VIT_{name}": value for name, value in shape.items()}
    return settings, {f"backbone.{key}": value for key, value in state.items()}


def _embeddings(weights: StateDict) -> StateDict:
    state = _copied(weights, "embeddings.patch_embeddings", "patch_embedding")
    class_token = weights["embeddings.cls_token"]
    table = weights.get("embeddings.position_embeddings")  # [1, 1 + side * side, C], with the class token's first
    if table is not None:
        side = math.isqrt(table.shape[1] - 1)
        class_token = class_token + table[:, :1]
        state["positions"] = table[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2).contiguous()
    state["prefix"] = torch.cat((class_token, weights.get("embeddings.register_tokens", class_token[:, :0])), dim=1)
    return state


def _block(weights: StateDict, layer: str) -> StateDict:
    expansions = [name for name in (f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj") if f"{name}.weight" in weights]
    return {
        **_copied(weights, f"{layer}.norm1", "attention_norm"),
        **_linear(weights, [f"{layer}.attention.{part}_proj" for part in "qkv"], "qkv"),
        **_linear(weights, [f"{layer}.attention.o_proj"], "output", weights[f"{layer}.layer_scale1.lambda1"]),
        **_copied(weights, f"{layer}.norm2", "mlp_norm"),
        **_linear(weights, expansions, "expand"),
        **_linear(weights, [f"{layer}.mlp.down_proj"], "contract", weights[f"{layer}.layer_scale2.lambda1"]),
    }


def _copied(weights: StateDict, name: str, new_name: str) -> StateDict:
    return {f"{new_name}.{part}": weights[f"{name}.{part}"] for part in ("weight", "bias")}


def _linear(weights: StateDict, names: list[str], new_name: str, scale: Tensor | None = None) -> StateDict:
    """One linear layer with the outputs of all `names`, times `scale`. A missing bias is zero."""
    matrices = [weights[f"{name}.weight"] for name in names]
    biases = [
        weights.get(f"{name}.bias", torch.zeros(len(matrix))) for name, matrix in zip(names, matrices, strict=True)
    ]
    weight, bias = torch.cat(matrices), torch.cat(biases)
    if scale is not None:
        weight, bias = weight * scale[:, None], bias * scale
    return {f"{new_name}.weight": weight, f"{new_name}.bias": bias}
