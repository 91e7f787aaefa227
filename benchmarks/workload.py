"""The work that every contender is given, and aqt's way of doing it.

A contender is a module with `training(workload)`, `inference(workload)` or both. Each builds the Foggy
recipe's full-size model with random weights, and returns a function that does one step or one batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from omegaconf import DictConfig
from torch import Tensor

import aqt
from aqt.config.lazy import build
from aqt.data.streams import Stream
from aqt.engine import Trainer
from aqt.engine.building import as_tree, build_model
from aqt.layers.boxes import to_corners
from aqt.methods import AQT
from aqt.runtime.hardware import autocast, choose_precision

CLASSES, BOXES_PER_IMAGE = 8, 18  # about as in Cityscapes


@dataclass
class Workload:
    device: str
    precision: str  # float32, bfloat16 or float16
    images: int  # of each domain in training
    height: int = 667
    width: int = 1333
    overrides: tuple = ()  # of aqt's recipe

    def autocast(self) -> Any:
        return autocast(torch.device(self.device), choose_precision(self.precision, torch.device(self.device)))

    def pixels(self, count: int) -> Tensor:
        """uint8 [count, 3, H, W], on the device: no contender pays for loading."""
        return torch.randint(0, 256, (count, 3, self.height, self.width), dtype=torch.uint8).to(self.device)

    def labels(self) -> tuple[Tensor, Tensor]:
        """One image's classes [N], and boxes [N, 4] as relative (cx, cy, w, h)."""
        centres, sizes = 0.2 + 0.6 * torch.rand(BOXES_PER_IMAGE, 2), 0.02 + 0.2 * torch.rand(BOXES_PER_IMAGE, 2)
        return torch.randint(CLASSES, (BOXES_PER_IMAGE,)), torch.cat((centres, sizes), dim=1)


def _recipe(workload: Workload) -> DictConfig:
    return as_tree(aqt.get_config("foggy/aqt.yaml", ["MODEL.DEVICE", workload.device, *workload.overrides]))


def _source_sample(image: Tensor, workload: Workload) -> dict[str, Any]:
    classes, boxes = workload.labels()
    corners = to_corners(boxes) * torch.tensor([workload.width, workload.height] * 2)
    return {"image": image, "instances": Instances(image.shape[1:], gt_boxes=Boxes(corners), gt_classes=classes)}


def _repeating(batch: list[dict[str, Any]]) -> Any:
    named = [sample | {"file_name": "random"} for sample in batch]
    return SimpleNamespace(batches=lambda seed, step: iter(lambda: named, None))


def training(workload: Workload) -> Callable[[], None]:
    """The trainer's own step: both domains, forward and backward, clipping, AdamW and the metrics."""
    tree = _recipe(workload)
    model = build_model(tree)
    source = [_source_sample(image, workload) for image in workload.pixels(workload.images)]
    target = [{"image": image} for image in workload.pixels(workload.images)]
    trainer = Trainer(
        method=AQT(model),
        streams=[Stream.source(_repeating(source)), Stream.target(_repeating(target))],
        optimizer=build(tree.optimizer, model=model),
        lr_multiplier=build(tree.lr_multiplier),
        seed=0,
        images_per_pass=tree.train.images_per_pass,
        clip_norm=tree.train.clip_norm,
        precision=choose_precision(workload.precision, model.device),
    )
    trainer.storage, trainer.max_iter = EventStorage(), tree.train.max_iter
    trainer.before_train()
    return trainer.run_step


def inference(workload: Workload) -> Callable[[], Any]:
    model = build_model(_recipe(workload)).eval()
    batch = [{"image": image} for image in workload.pixels(workload.images)]

    @torch.no_grad()
    def predict() -> Any:
        with workload.autocast():
            return model(batch)

    return predict
