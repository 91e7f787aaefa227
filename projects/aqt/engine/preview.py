"""Pictures of a recipe's training batches, made by the trainer's own loaders, views and teacher."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import torch
from detectron2.config import CfgNode
from omegaconf import DictConfig

from aqt.checkpoint import read_checkpoint
from aqt.engine.building import as_tree, load_into
from aqt.engine.run import build_trainer
from aqt.visualization.batches import batch_figure
from aqt.visualization.figure import Figure


def batch_figures(cfg: CfgNode | DictConfig, weights: str | Path, count: int) -> Iterator[Figure]:
    """The first `count` steps after the burn-in. Pseudo-labels need `weights`; "" shows the rest. It writes nothing."""
    tree = as_tree(cfg)
    checkpoint = read_checkpoint(weights) if weights else {}
    state = checkpoint.get("trainer")
    if tree.train.seed < 0:
        tree.train.seed = state["seed"] if state else 0
    tree.train.compile, tree.dataloader.train.workers = False, 0
    tree.dataloader.test.datasets, tree.dataloader.test.images = [], []
    with torch.random.fork_rng(devices=[]):
        trainer, _ = build_trainer(tree)
    if checkpoint:
        load_into(trainer.model, checkpoint, str(weights), tree)
    else:
        trainer.teaching.teacher = None  # An untrained one would label noise.
    if state and checkpoint["class_names"] == trainer.model.class_names:  # The thresholds go by class number.
        trainer.teaching.load_state_dict(trainer.model, state.get("teaching", {}))

    seed, first = trainer.seed, trainer.teaching.burn_in
    sources = trainer.source_loader.batches(seed, first)
    targets: Iterator = trainer.target_loader.batches(seed, first) if trainer.target_loader else repeat([])
    for step in range(first, first + count):
        source, target = trainer.teaching.prepare(trainer.model, next(sources), next(targets), [seed, step])
        yield batch_figure(f"step_{step}", source, target, trainer.model)
