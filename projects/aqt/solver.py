"""The optimizer and the schedule of its learning rate."""

from collections.abc import Sequence

import torch
from fvcore.common.param_scheduler import ParamScheduler
from torch import nn


def to_step(step_or_share: float, max_iter: int) -> int:
    """A value below 1 is a share of the run."""
    return round(step_or_share * max_iter if step_or_share < 1 else step_or_share)


def build_optimizer(
    model: nn.Module,
    *,
    lr: float,
    backbone_multiplier: float,
    sampling_multiplier: float,
    weight_decay: float,
) -> torch.optim.Optimizer:
    """AdamW, with lower rates for the backbone and for the maps that choose where attention samples."""
    groups: dict[str, list] = {"rest": [], "backbone": [], "sampling": []}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.startswith("detector.backbone."):
            groups["backbone"].append(parameter)
        elif ".offsets." in name or ".queries.reference." in name:
            groups["sampling"].append(parameter)
        else:
            groups["rest"].append(parameter)
    rates = {"rest": lr, "backbone": lr * backbone_multiplier, "sampling": lr * sampling_multiplier}
    return torch.optim.AdamW(
        [{"params": group, "lr": rates[kind]} for kind, group in groups.items() if group],
        weight_decay=weight_decay,
        fused=True,
    )


class StepSchedule(ParamScheduler):
    """A linear warm-up, then a multiplier that falls by `gamma` at each of `drops` (steps, or shares of the run)."""

    def __init__(
        self, *, max_iter: int, drops: Sequence[float], gamma: float, warmup_iters: int, warmup_factor: float
    ) -> None:
        self.max_iter, self.gamma = max_iter, gamma
        self.drops = [to_step(drop, max_iter) for drop in drops]
        self.warmup_iters, self.warmup_factor = warmup_iters, warmup_factor

    def __call__(self, where: float) -> float:
        step = round(where * self.max_iter)
        warmth = min(step / self.warmup_iters, 1) if self.warmup_iters else 1
        return (warmth + (1 - warmth) * self.warmup_factor) * self.gamma ** sum(step >= drop for drop in self.drops)
