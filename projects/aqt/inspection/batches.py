"""Draws a recipe's training batches, as made by the trainer's own loaders, views and teacher."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from omegaconf import DictConfig

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.structure import explain_damaged_checkpoint
from aqt.data.streams import Sample
from aqt.engine.assembly import build_trainer
from aqt.engine.building import as_tree, load_into, take_settings_from
from aqt.methods import Plus
from aqt.visualization.batches import batch_figure
from aqt.visualization.figure import Figure


def batch_figures(cfg: CfgNode | DictConfig, weights: str | Path, count: int) -> Iterator[Figure]:
    """Yield a figure for each of the first `count` steps after the burn-in. Nothing is trained or written.

    Pseudo-labels come from the checkpoint `weights`. With "", target images are shown without any.
    """
    tree = as_tree(cfg)
    checkpoint = read_checkpoint(weights) if weights else {}
    state = checkpoint.get("trainer")
    if tree.train.seed < 0:
        tree.train.seed = state["seed"] if state else 0
    tree.train.compile, tree.dataloader.train.workers = False, 0
    tree.dataloader.test.datasets, tree.dataloader.test.images = [], []
    take_settings_from(checkpoint, tree)
    with torch.random.fork_rng(devices=[]):
        trainer, _ = build_trainer(tree)
    if checkpoint:
        load_into(trainer.model, checkpoint, str(weights), tree)
    elif isinstance(trainer.method, Plus) and trainer.method.self_training:
        trainer.method.self_training.labeller = _no_detections  # An untrained teacher would label noise.
    if state and checkpoint["class_names"] == trainer.model.class_names:  # The thresholds go by class number.
        with explain_damaged_checkpoint(str(weights)):
            trainer.method.load_state_dict(state.get("teaching", {}))

    first = trainer.method.burn_in
    streams = [stream.batches(trainer.seed, first) for stream in trainer.streams]
    mean_colour = trainer.model.pixel_mean.flatten().tolist()
    for step in range(first, first + count):
        batch = []
        for batches in streams:
            batch += next(batches)
        batch = trainer.method.prepare(batch, trainer.seed, step)
        yield batch_figure(f"step_{step}", batch, trainer.model.class_names, mean_colour)


def _no_detections(samples: Sequence[Sample]) -> list[Instances]:
    nothing = {"pred_boxes": Boxes(torch.zeros(0, 4)), "scores": torch.zeros(0), "pred_classes": torch.zeros(0).long()}
    return [Instances(sample["image"].shape[-2:], **nothing) for sample in samples]
