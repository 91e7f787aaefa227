"""Estimates how long a run will take on this machine, from the time of its detector's forward pass."""

import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from detectron2.config import CfgNode

from aqt.config.classes import set_classes
from aqt.config.method_parts import MethodParts
from aqt.engine.building import as_tree, build_model
from aqt.runtime.hardware import autocast, choose_precision, explain_out_of_memory
from aqt.solver import to_step
from aqt.workflow.survey import Survey

# In forward passes of a batch.
_LEARNING = 3.0
_LABELLING = 1.4  # every target batch, and now and again two more


def estimate_seconds(configs: Sequence[CfgNode], survey: Survey, processes: int) -> list[float]:
    """The seconds that each config's run will take, without start-up and downloads. All must share one detector."""
    if torch.device(configs[0].MODEL.DEVICE).type != "cuda":
        return _timed_estimate(configs, survey, processes)
    if processes > 1:
        # Other processes will train. A CUDA context in this one would hold memory on GPU 0 until they end.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(_timed_estimate, configs, survey, processes).result()
    seconds = _timed_estimate(configs, survey, processes)  # This process trains, and needs its context anyway.
    torch.cuda.empty_cache()
    return seconds


def _timed_estimate(configs: Sequence[CfgNode], survey: Survey, processes: int) -> list[float]:
    tree = as_tree(configs[0])
    tree.train.compile = False
    set_classes(tree, survey.class_names)
    model, sizes = build_model(tree).eval(), configs[0].INPUT
    factor = min(max(sizes.MIN_SIZE_TRAIN) / min(survey.size), sizes.MAX_SIZE_TRAIN / max(survey.size))
    image = torch.randint(256, (3, *(max(round(side * factor), 1) for side in survey.size)), dtype=torch.uint8)
    # A GPU takes a small batch as fast as one image. CPU processes share the cores.
    on_gpu, batch = model.device.type == "cuda", configs[0].SOLVER.IMS_PER_BATCH
    images, passes_per_batch, times = 1, batch, []
    if on_gpu:
        images, passes_per_batch = max(batch // processes, 1), 1
    precision = choose_precision(tree.train.precision, model.device)
    with torch.no_grad(), autocast(model.device, precision), explain_out_of_memory("Lower INPUT.MAX_SIZE_TRAIN."):
        for _ in range(3):  # The first compiles kernels.
            start = time.perf_counter()
            model([{"image": image}] * images)[0]["instances"].to("cpu")
            times.append(time.perf_counter() - start)
    for_batch = min(times) * passes_per_batch
    return [for_batch * _passes(cfg) + min(times) * survey.val_images for cfg in configs]


def _passes(cfg: CfgNode) -> float:
    """A run's work, in forward passes of a batch."""
    tree = as_tree(cfg)
    parts, steps = MethodParts.from_config(tree.model, tree.train), tree.train.max_iter
    adapting_steps = max(steps - to_step(tree.train.burn_in, steps), 0)
    adapting_work = _LEARNING * parts.learns_from_target + _LABELLING * parts.pseudo_labels
    return _LEARNING * steps + adapting_work * adapting_steps
