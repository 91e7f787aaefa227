"""From a config to a trainer: its model, its streams and its method."""

import torch
from omegaconf import DictConfig

from aqt.config.classes import set_classes, source_class_names
from aqt.config.lazy import build
from aqt.config.method_parts import MethodParts
from aqt.data.loaders import TrainingLoader
from aqt.data.streams import Stream
from aqt.engine.building import build_model
from aqt.engine.scoring import Scorer
from aqt.engine.trainer import Trainer
from aqt.meta_arch import AdaptiveDetector
from aqt.methods import AQT, Method, Plus, SourceOnly
from aqt.runtime.errors import InputError
from aqt.solver import to_step


def build_trainer(tree: DictConfig) -> tuple[Trainer, Scorer]:
    """A trainer with a newly drawn model and no hooks, and what scores that model. It reads and checks the labels."""
    settings = tree.train
    torch.manual_seed(settings.seed)
    set_classes(tree, source_class_names(tree))
    source_loader = build(tree.dataloader.train)
    model = build_model(tree)
    scoring = Scorer(tree, model)
    parts = MethodParts.from_config(tree.model, settings)
    method = _build_method(parts, model, settings)
    streams = [Stream.source(source_loader)]
    if parts.adapts:
        streams.append(Stream.target(_target_loader(tree, source_loader)))
    trainer = Trainer(
        method=method,
        streams=streams,
        optimizer=build(tree.optimizer, model=model),
        lr_multiplier=build(tree.lr_multiplier),
        seed=settings.seed,
        images_per_pass=settings.images_per_pass,
        clip_norm=settings.clip_norm,
        precision=scoring.precision,
    )
    return trainer, scoring


def _build_method(parts: MethodParts, model: AdaptiveDetector, settings: DictConfig) -> Method:
    if parts.pseudo_labels and not parts.averaging:
        raise InputError("Pseudo-labels need a teacher. Set MODEL.TEACHER.LABEL_WEIGHT to 0, or AVERAGE_SPAN above 0.")
    burn_in = to_step(settings.burn_in, settings.max_iter)
    if not (parts.averaging or parts.strong_views):
        return AQT(model, burn_in=burn_in) if parts.alignment else SourceOnly(model)
    self_training = None
    if parts.averaging:
        self_training = build(settings.teacher, model=model, images_per_pass=settings.images_per_pass)
    return Plus(
        model,
        views=build(settings.views) if parts.strong_views else None,
        self_training=self_training,
        burn_in=burn_in,
        views_start=to_step(settings.views_start, settings.max_iter),
        restyles=parts.restyling,
    )


def _target_loader(tree: DictConfig, source: TrainingLoader) -> TrainingLoader:
    if not tree.dataloader.target.records.datasets:
        raise InputError("This recipe adapts to a target. Set DATASETS.TARGET to a folder of images.")
    target = build(tree.dataloader.target)
    if target.order == source.order and target.size != source.size:
        raise InputError(
            f"DATALOADER.SHARED_ORDER pairs each source image with a target image, but there are {source.size} "
            f"and {target.size}. Set it to False."
        )
    return target
