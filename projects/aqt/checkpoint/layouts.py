"""Other projects' names for our weights."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

Rules = Sequence[tuple[str, str]]

# torchvision's and timm's ResNet to Detectron2's.
_RESNET: Rules = (
    (r"^(conv1|bn1)\.", r"stem.\1."),
    *((rf"^layer{stage}\.", f"res{stage + 1}.") for stage in range(1, 5)),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
)

# The authors' release, whose detector is named as in the original Deformable DETR. Applied in order.
_RELEASE: Rules = (
    (r"^transformer\.", ""),
    (r"^\w+coder\.layers\.(\d+)\.(space|channel|instance)_attn\.", r"adapters.\2.blocks.\1."),
    (r"^(adapters\..*)\.cross_attn\.", r"\1.attention."),
    (r"^(adapters\..*)\.norm1\.", r"\1.attention_norm."),
    (r"^(adapters\..*)\.norm2\.", r"\1.linear_norm."),
    (r"^(space|channel|instance)_query", r"adapters.\1.query"),
    (r"^(\w+)_D\.", r"adapters.\1.classifier."),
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
_RELEASE_BACKBONE = "backbone.0.body."

# transformers' own ResNet to timm's.
_TRANSFORMERS_RESNET: Rules = (
    (r"^embedder\.embedder\.", "layer.0."),
    *((rf"^encoder\.stages\.{stage}\.layers\.", f"layer{stage + 1}.") for stage in range(4)),
    *((rf"\blayer\.{index}\.convolution\.", f"conv{index + 1}.") for index in range(3)),
    *((rf"\blayer\.{index}\.normalization\.", f"bn{index + 1}.") for index in range(3)),
    (r"\.shortcut\.convolution\.", ".downsample.0."),
    (r"\.shortcut\.normalization\.", ".downsample.1."),
)
_TRANSFORMERS_BACKBONE = r"^model\.backbone\.(conv_encoder\.)?model\."
# What transformers' two detectors share. Files of its releases 4 and 5 differ a little.
_TRANSFORMERS: Rules = (
    (r"^model\.", ""),
    (r"^(\w+coder)\.layers\.", r"\1."),
    (r"\.(mlp\.)?fc1\.", ".ffn.expand."),
    (r"\.(mlp\.)?fc2\.", ".ffn.contract."),
    (r"\.final_layer_norm\.", ".ffn.norm."),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.self_attn", ".self_attention"),
    (r"\.encoder_attn", ".cross_attention"),
)
_TRANSFORMERS_DETR: Rules = (
    *_TRANSFORMERS,
    *((rf"\.{short}_proj\.", f".{name}.") for short, name in (("q", "query"), ("k", "key"), ("v", "value"))),
    (r"\.out_proj\.", ".output."),
    (r"_layer_norm\.", ".norm."),
    (r"^input_projection\.", "neck."),
    (r"^query_position_embeddings\.weight$", "query_position"),
    (r"^decoder\.layernorm\.", "norm."),
    (r"^class_labels_classifier\.", "heads.classifier."),
    (r"^bbox_predictor\.", "heads.box."),
)
# What is left after these has the release's names.
_TRANSFORMERS_DEFORMABLE: Rules = (
    *_TRANSFORMERS,
    (r"^(encoder\.\d+)\.self_attention", r"\1.attention"),
    (r"_layer_norm\.", "_norm."),
    (r"^query_position_embeddings\.", "query_embed."),
    (r"^decoder\.(class|bbox)_embed\.", r"\1_embed."),
    *_RELEASE,
)


def _rename(key: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key


def _under_detector(decoder_layers: int) -> Rules:
    """Others keep the proposals' heads as one more pair after the decoder's."""
    return (rf"^heads\.{decoder_layers}\.", "queries.heads."), (r"^(?!adapters\.)", "detector.")


def is_resnet(weights: dict[str, Tensor]) -> bool:
    return "layer1.0.conv1.weight" in weights


def from_resnet(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An ImageNet classifier's weights, under the names that they have in a Detectron2 ResNet."""
    return {_rename(key, _RESNET): value for key, value in weights.items() if not key.startswith("fc.")}


def resnet_settings(weights: dict[str, Tensor]) -> dict[str, int]:
    """The config keys of the ResNet among `weights`, which have our names. Raises KeyError if there is none."""
    bottleneck = any(key.endswith("res2.0.conv3.weight") for key in weights)
    blocks = {found[1] for key in weights if (found := re.search(r"\bres4\.(\d+)\.", key))}
    depth = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101, (True, 36): 152}[bottleneck, len(blocks)]
    return {"MODEL.RESNETS.DEPTH": depth, "MODEL.RESNETS.RES2_OUT_CHANNELS": 256 if bottleneck else 64}


def is_release(weights: dict[str, Tensor]) -> bool:
    return "transformer.level_embed" in weights


def from_release(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The authors' weights under our names. Classifiers keep all their rows."""
    # The release lists tied modules under every name. Only with box refinement does its decoder hold the heads.
    refines = "transformer.decoder.bbox_embed.0.layers.0.weight" in weights
    decoder_layers = len({key.split(".")[3] for key in weights if key.startswith("transformer.decoder.layers.")})
    rules = (*_RELEASE, *_under_detector(decoder_layers))
    tied = r"transformer\.decoder\.\w+_embed\." if refines else r"(class|bbox)_embed\.[1-9]"
    renamed = {}
    for key, value in weights.items():
        if key.startswith(_RELEASE_BACKBONE):
            renamed["detector.backbone." + _rename(key.removeprefix(_RELEASE_BACKBONE), _RESNET)] = value
        elif not re.match(tied, key):
            renamed[_rename(key, rules)] = value
    return renamed


def is_transformers(weights: dict[str, Tensor]) -> bool:
    return any(re.match(_TRANSFORMERS_BACKBONE, key) for key in weights)


def from_transformers(weights: dict[str, Tensor], decoder_layers: int, refines: bool) -> dict[str, Tensor]:
    """transformers' DETR or Deformable DETR under our names."""
    deformable = "model.level_embed" in weights
    rules = (*(_TRANSFORMERS_DEFORMABLE if deformable else _TRANSFORMERS_DETR), *_under_detector(decoder_layers))
    backbone_rules = ((_TRANSFORMERS_BACKBONE, ""), *_TRANSFORMERS_RESNET, *_RESNET, ("^", "detector.backbone."))
    renamed = {
        _rename(key, backbone_rules if re.match(_TRANSFORMERS_BACKBONE, key) else rules): value
        for key, value in weights.items()
        if refines or not re.match(r"(class|bbox)_embed\.[1-9]", key)
    }
    if refines:  # Of heads that share their weights, only the first is saved.
        for key in [key for key in renamed if key.startswith("detector.heads.0.")]:
            for layer in range(1, decoder_layers):
                renamed.setdefault(key.replace(".0.", f".{layer}.", 1), renamed[key])
    for key in [key for key in renamed if ".q_proj." in key]:  # PyTorch's attention joins the three maps.
        parts = [renamed.pop(key.replace(".q_proj.", f".{name}_proj.")) for name in "qkv"]
        renamed[key.replace(".q_proj.", ".in_proj_")] = torch.cat(parts)
    return renamed
