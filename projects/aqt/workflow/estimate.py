"""Estimates how long a plan will take on this machine, from the time of its detector's forward pass."""

import math
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from detectron2.config import CfgNode

from aqt.config.classes import set_classes
from aqt.config.method_parts import MethodParts
from aqt.data.selection import held_out_count
from aqt.engine.building import as_tree, build_model
from aqt.runtime.feature_cache import FeatureCache
from aqt.runtime.hardware import autocast, choose_precision, explain_out_of_memory
from aqt.solver import to_step
from aqt.workflow.survey import Survey

# In forward passes of a batch.
_LEARNING = 3.0
_LABELLING = 1.4  # every target batch, and now and again two more
# The COCO DETR, at its own size, takes about as long as a frozen backbone with so many weights.
_PARTNER_AS_WEIGHTS = 80e6
_PARTNER_AS_PASSES = 3.0  # or else as so many passes of the trained detector


class Speed(NamedTuple):
    """The seconds of a forward pass, for each image."""

    frozen: float  # through a frozen backbone
    trained: float  # through the rest
    partner: float  # through the COCO detector


def measure_speed(cfg: CfgNode, survey: Survey, processes: int) -> Speed:
    """Time the config's detector for a few seconds, with random weights."""
    if torch.device(cfg.MODEL.DEVICE).type != "cuda":
        return _timed(cfg, survey, processes)
    if processes > 1:
        # Other processes will train. A CUDA context in this one would hold memory on GPU 0 until they end.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(_timed, cfg, survey, processes).result()
    speed = _timed(cfg, survey, processes)  # This process trains, and needs its context anyway.
    torch.cuda.empty_cache()
    return speed


def _timed(cfg: CfgNode, survey: Survey, processes: int) -> Speed:
    tree = as_tree(cfg)
    tree.train.compile, tree.train.feature_cache_gb = False, 0
    set_classes(tree, survey.class_names)
    model, sizes = build_model(tree).eval(), cfg.INPUT
    factor = min(max(sizes.MIN_SIZE_TRAIN) / min(survey.size), sizes.MAX_SIZE_TRAIN / max(survey.size))
    shape = (3, *(max(round(side * factor), 1) for side in survey.size))
    first, second = torch.randint(256, (2, *shape), dtype=torch.uint8)
    # A GPU takes a small batch as fast as one image. CPU processes share the cores.
    on_gpu, batch = model.device.type == "cuda", cfg.SOLVER.IMS_PER_BATCH
    images, images_served = (max(batch // processes, 1), batch) if on_gpu else (1, 1)
    precision, times = choose_precision(tree.train.precision, model.device), []
    with (
        TemporaryDirectory() as folder,
        torch.no_grad(),
        autocast(model.device, precision),
        explain_out_of_memory("Lower INPUT.MAX_SIZE_TRAIN."),
    ):
        if not on_gpu:
            model.detector.feature_cache = FeatureCache(Path(folder), math.inf, reserved_bytes=0)
        for image in (first, second, second):  # The first compiles kernels, and the last finds its features cached.
            start = time.perf_counter()
            model([{"image": image}] * images)[0]["instances"].to("cpu")
            times.append((time.perf_counter() - start) / images_served)

    frozen_weights = _frozen_weights(model.detector)
    if not frozen_weights:
        return Speed(0, min(times), _PARTNER_AS_PASSES * min(times))
    whole = min(times[:2])
    trained = 0.1 * whole if on_gpu else min(times)
    return Speed(whole - trained, trained, (whole - trained) * _PARTNER_AS_WEIGHTS / frozen_weights)


def _frozen_weights(detector: torch.nn.Module) -> int:
    """The number of the backbone's weights if none of them learns, and else 0."""
    backbone = getattr(detector, "backbone", None)
    if backbone is None or any(weight.requires_grad for weight in backbone.parameters()):
        return 0
    return sum(weight.numel() for weight in backbone.parameters())


def training_seconds(cfg: CfgNode, speed: Speed) -> float:
    """The time of a config's steps, with an empty feature cache."""
    tree = as_tree(cfg)
    parts, batch = MethodParts.from_config(tree.model, tree.train), cfg.SOLVER.IMS_PER_BATCH
    steps = tree.train.max_iter
    images, adapting_images = batch * steps, batch * max(steps - to_step(tree.train.burn_in, steps), 0)
    adapting_work = _LEARNING * parts.learns_from_target + _LABELLING * parts.pseudo_labels
    # A frozen backbone has no backward pass, and sees a repeated view once.
    distinct = cfg.DATALOADER.DISTINCT_VIEWS or images
    frozen = min(images, distinct) + parts.learns_from_target * min(adapting_images, distinct)
    return speed.trained * (_LEARNING * images + adapting_work * adapting_images) + speed.frozen * frozen


def baseline_seconds(cfg: CfgNode, adapted: CfgNode, speed: Speed) -> float:
    """The same for a baseline, which finds the features of the views that were not restyled in the cache."""
    cached_views = cfg.DATALOADER.DISTINCT_VIEWS * (1 - adapted.INPUT.STRONG.RESTYLE)
    return training_seconds(cfg, speed) - speed.frozen * cached_views


def checking_seconds(images: int, speed: Speed, *, baseline: bool, partner: bool) -> float:
    """The time to run the detectors that a plan compares on so many images."""
    return images * (speed.frozen + (1 + baseline) * speed.trained + partner * speed.partner)


def held_out_images(cfg: CfgNode, survey: Survey) -> int:
    """How many source and target images the config leaves out of training, together."""
    count = cfg.DATASETS.HELD_OUT
    return held_out_count(survey.source_images, count) + held_out_count(survey.target_images, count)
