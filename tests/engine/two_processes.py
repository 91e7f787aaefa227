"""Run by torchrun: trains every case of `CASES` on the scenes in argv[1], into the folder argv[2]."""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from detectron2.utils import comm

from aqt.config import to_lazy
from aqt.engine import Trainer, launch, run_training
from tests import tiny

ALL = tiny.only(*tiny.ALIGNMENTS)
CASES = {
    "none": tiny.only(),
    **{name: tiny.only(name) for name in tiny.ALIGNMENTS},
    **{variant: ALL | settings for variant, settings in tiny.VARIANTS.items()},
    "burn_in": ALL | {"SOLVER.BURN_IN": 1},
    "plus": tiny.PLUS | {"SOLVER.BURN_IN": 1},
    "plus_detr_without_adapters": tiny.PLUS | tiny.VARIANTS["detr"] | tiny.only(),
    "skipped_step": {"SOLVER.MAX_ITER": 2},
    "accumulation": ALL | {"SOLVER.IMS_PER_BATCH": 4, "SOLVER.IMS_PER_PASS": 1},
}


def sgd(model):
    """Adam would blow up rounding errors in gradients near zero, and hide a wrong scale."""
    return torch.optim.SGD([parameter for parameter in model.parameters() if parameter.requires_grad], lr=1e-4)


def spoiling(trainer, batch, accumulate=Trainer.accumulate_gradients):
    """In the first step, the last process alone has a loss that is not finite."""
    losses = accumulate(trainer, batch)
    if trainer.iter == 0 and comm.get_rank() == comm.get_world_size() - 1:
        losses["loss_ce"] = losses["loss_ce"] * torch.nan
    return losses


def train(case, scenes, output):
    tree = to_lazy(tiny.run_config(scenes, output / case, CASES[case] | {"SOLVER.CLIP_GRADIENTS.ENABLED": False}))
    tree.optimizer = {"_target_": sgd}
    with patch.object(Trainer, "accumulate_gradients", spoiling) if case == "skipped_step" else nullcontext():
        run_training(tree, console=False)


if __name__ == "__main__":
    launch(lambda: [train(case, *map(Path, sys.argv[1:])) for case in CASES], device=torch.device("cpu"))
