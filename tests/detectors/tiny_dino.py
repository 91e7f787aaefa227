"""Tiny DINO backbones with random weights, as transformers saves them."""

import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
FAMILIES = {
    "v2": lambda: transformers.Dinov2Config(**SIZES, image_size=70),
    "v2_gated": lambda: transformers.Dinov2Config(**SIZES, image_size=70, use_swiglu_ffn=True, qkv_bias=False),
    "v2_registers": lambda: transformers.Dinov2WithRegistersConfig(**SIZES, image_size=70, patch_size=14),
    "v3": lambda: transformers.DINOv3ViTConfig(**SIZES, intermediate_size=48, num_register_tokens=4),
    "v3_gated": lambda: transformers.DINOv3ViTConfig(**SIZES, use_gated_mlp=True, hidden_act="silu", rope_theta=50.0),
}


def save_backbone(folder, family="v2", seed=0):
    torch.manual_seed(seed)
    peer = transformers.AutoModel.from_config(FAMILIES[family]()).eval()
    for parameter in peer.parameters():  # Fresh ones have zero biases and scales of one, which would hide mistakes.
        parameter.data += 0.1 * torch.randn_like(parameter)
    peer.save_pretrained(folder)
    return peer
