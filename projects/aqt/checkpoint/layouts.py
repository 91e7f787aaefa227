"""Other projects' names for our weights."""

import re
from collections.abc import Sequence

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


def _rename(key: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key


def is_resnet(weights: dict[str, Tensor]) -> bool:
    return "layer1.0.conv1.weight" in weights


def from_resnet(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """An ImageNet classifier's weights, under the names that they have in a Detectron2 ResNet."""
    return {_rename(key, _RESNET): value for key, value in weights.items() if not key.startswith("fc.")}


def is_release(weights: dict[str, Tensor]) -> bool:
    return "transformer.level_embed" in weights


def from_release(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The authors' weights under our names. Classifiers keep all their rows."""
    # The release lists tied modules under every name. Only with box refinement does its decoder hold the heads.
    refines = "transformer.decoder.bbox_embed.0.layers.0.weight" in weights
    decoder_layers = len({key.split(".")[3] for key in weights if key.startswith("transformer.decoder.layers.")})
    rules = (*_RELEASE, (rf"^heads\.{decoder_layers}\.", "queries.heads."), (r"^(?!adapters\.)", "detector."))
    tied = r"transformer\.decoder\.\w+_embed\." if refines else r"(class|bbox)_embed\.[1-9]"
    renamed = {}
    for key, value in weights.items():
        if key.startswith(_RELEASE_BACKBONE):
            renamed["detector.backbone." + _rename(key.removeprefix(_RELEASE_BACKBONE), _RESNET)] = value
        elif not re.match(tied, key):
            renamed[_rename(key, rules)] = value
    return renamed
