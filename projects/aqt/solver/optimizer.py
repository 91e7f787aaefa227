"""The optimizer, with a learning rate for each part of the model."""

from typing import Any

import torch
from torch import Tensor, nn

from aqt.detectors import Detector
from aqt.meta_arch import AdaptiveDetector
from aqt.runtime.settings import AMOUNT, Settings, setting, with_settings
from aqt.solver.muon import MuonAndAdamW

_COORDINATES = 4


class OptimizerSettings(Settings, section="SOLVER", node="optimizer"):
    """The settings of `build_optimizer`."""

    muon: bool = setting(False, "use Muon for the detector's inner matrices, and AdamW only for the rest")
    lr: float = setting(2e-4, "AdamW's learning rate", AMOUNT, key="SOLVER.BASE_LR")
    backbone_multiplier: float = setting(0.1, "a factor on the backbone's learning rate", AMOUNT)
    sampling_multiplier: float = setting(0.1, "the same for the layers that choose where attention samples", AMOUNT)
    weight_decay: float = setting(1e-4, "AdamW's weight decay", AMOUNT)


@with_settings(OptimizerSettings)
def build_optimizer(model: AdaptiveDetector, **settings: Any) -> torch.optim.Optimizer:
    """AdamW over the model's trainable parameters, in the groups that `Detector.parameter_group` names."""
    chosen = OptimizerSettings(**settings)
    multipliers = {"default": 1, "backbone": chosen.backbone_multiplier, "sampling": chosen.sampling_multiplier}
    group_of = {
        parameter: model.detector.parameter_group(name) for name, parameter in model.detector.named_parameters()
    }
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = []
    for group, multiplier in multipliers.items():
        parameters = [parameter for parameter in trainable if group_of.get(parameter, "default") == group]
        if parameters:
            groups.append({"params": parameters, "lr": chosen.lr * multiplier})
    if chosen.muon:
        return MuonAndAdamW(groups, _inner_matrices(model.detector), chosen.weight_decay)
    return torch.optim.AdamW(groups, weight_decay=chosen.weight_decay, fused=True)


def _inner_matrices(detector: Detector) -> set[Tensor]:
    """The weights of its linear layers and convolutions, but not of those whose rows are classes or coordinates."""
    classifiers, matrices = set(detector.classifiers()), set[Tensor]()
    for layer in detector.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer not in classifiers and len(layer.weight) > _COORDINATES:
            matrices.add(layer.weight)
    return matrices
