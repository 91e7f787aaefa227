"""Converts a DETR that transformers saved."""

from typing import Any

from aqt.detectors.conversion import RenameRules, StateDict
from aqt.detectors.set_prediction.conversion import rename_weights, shared_settings

_RULES: RenameRules = (
    (r"\.q_proj\.", ".query."),
    (r"\.k_proj\.", ".key."),
    (r"\.v_proj\.", ".value."),
    (r"\.out_proj\.", ".output."),
    (r"_layer_norm\.", ".norm."),
    (r"^input_projection\.", "neck."),
    (r"^query_position_embeddings\.weight$", "query_position"),
    (r"^decoder\.layernorm\.", "norm."),
    (r"^class_labels_classifier\.", "heads.classifier."),
    (r"^bbox_predictor\.", "heads.box."),
)


def convert_detr(config: dict[str, Any], weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """The YAML keys and the state dict of the `DETR` that equals transformers' `DetrForObjectDetection`."""
    state_dict = rename_weights(weights, _RULES)
    return shared_settings(config, state_dict) | {"MODEL.LOSS.CLASS_WEIGHT": 1}, state_dict
