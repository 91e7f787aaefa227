"""transformers' Deformable DETR at the Foggy recipe's size. It has the detection loss only."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection

from benchmarks.workload import CLASSES, Workload


def _model(workload: Workload) -> Any:
    config = DeformableDetrConfig(with_box_refine=True, auxiliary_loss=True)
    config.num_labels = CLASSES
    model: torch.nn.Module = DeformableDetrForObjectDetection(config)
    return model.to(workload.device)


def training(workload: Workload) -> Callable[[], None]:
    """As many images as an AQT step has in both domains."""
    model = _model(workload).train()
    pixels = workload.pixels(2 * workload.images) / 128 - 1
    labels = [
        {"class_labels": classes.to(workload.device), "boxes": boxes.to(workload.device)}
        for classes, boxes in (workload.labels() for _ in pixels)
    ]
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=2e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with workload.autocast():
            loss = model(pixel_values=pixels, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    return step


def inference(workload: Workload) -> Callable[[], Any]:
    model, pixels = _model(workload).eval(), workload.pixels(workload.images) / 128 - 1

    @torch.no_grad()
    def predict() -> Any:
        with workload.autocast():
            return model(pixel_values=pixels).logits.sigmoid().flatten(1).topk(100)

    return predict
