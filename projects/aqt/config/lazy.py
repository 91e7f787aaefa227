"""Turns a YAML config into a LazyConfig tree, so that both kinds of recipe feed one trainer."""

import inspect
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from detectron2.config import CfgNode, get_cfg, instantiate
from detectron2.config import LazyCall as L
from detectron2.data import transforms as T
from detectron2.modeling import META_ARCH_REGISTRY
from omegaconf import DictConfig, OmegaConf, SCMode
from torch import nn

from aqt import adaptation
from aqt.config.classes import set_classes, source_class_names
from aqt.config.keys import flatten, literal, nest
from aqt.config.settings import TrainSettings
from aqt.data.loaders import TrainingLoader, evaluation_loaders, source_records, target_records
from aqt.data.transforms.augmentation import Mapper, Sometimes, resize
from aqt.data.transforms.views import StrongViews
from aqt.detectors.backbones.detectron2_backbones import registered_backbone
from aqt.detectors.registry import detector_entry
from aqt.meta_arch import AdaptiveDetector
from aqt.methods import SelfTraining
from aqt.runtime.settings import Setting, settings_taken_by
from aqt.solver import StepSchedule, build_optimizer

SECTIONS = ("model", "dataloader", "optimizer", "lr_multiplier", "train")
_DETECTRON2_SECTIONS = set(get_cfg().MODEL)
# The detector's settings that the alignments follow, each with its value for a detector that has no such setting.
_ALIGNMENT_SIZES = {"heads": 4, "dropout": 0.0, "encoder_layers": 1, "decoder_layers": 0}
# Named by text, since it lies in a package above this one and the engine.
_PICTURES_HOOK = {
    "_target_": "aqt.inspection.pictures_hook.PeriodicPictures",
    "period": "${...vis_period}",
    "mapper": "${....dataloader.test.mapper}",
}


def to_lazy(cfg: CfgNode) -> DictConfig:
    """The tree that a LazyConfig file with the same settings would define. It reads no data."""
    train = _arguments(TrainSettings.declared(), cfg)
    train |= {"device": cfg.MODEL.DEVICE, "views": _call(StrongViews, cfg), "teacher": _call(SelfTraining, cfg)}
    train["hooks"] = [_PICTURES_HOOK]
    if not cfg.SOLVER.CLIP_GRADIENTS.ENABLED:
        train["clip_norm"] = 0.0
    if not cfg.SOLVER.AMP.ENABLED:
        train["precision"] = "float32"
    sections = {
        "model": _model(cfg),
        "dataloader": _dataloader(cfg),
        "optimizer": _call(build_optimizer, cfg),
        "lr_multiplier": _call(StepSchedule, cfg, max_iter="${..train.max_iter}"),
        "train": train,
    }
    return DictConfig(sections, flags={"allow_objects": True})


def build(node: DictConfig, **arguments: Any) -> Any:
    """Detectron2's `instantiate`, with more arguments, and without resolving names and paths a second time."""
    plain = OmegaConf.to_container(node, resolve=True, structured_config_mode=SCMode.DICT_CONFIG)
    assert isinstance(plain, dict)
    return instantiate(plain | arguments)


@META_ARCH_REGISTRY.register()
def AQT(cfg: CfgNode) -> nn.Module:
    """What Detectron2's `build_model` calls. It reads the data only if NUM_CLASSES is 0, and loads no weights."""
    tree = to_lazy(cfg)
    set_classes(tree, [] if cfg.MODEL.DETECTOR.NUM_CLASSES else source_class_names(tree))
    return build(tree.model)


def is_backbone_key(key: str) -> bool:
    """Whether a backbone may read `key`: Detectron2's do, or it is in a section that another project added."""
    root, section, *rest = (*key.split("."), "")
    if root != "MODEL" or len(rest) < 2 or section in ("DETECTOR", "LOSS", "ADAPTATION", "TEACHER"):
        return False
    return section in ("BACKBONE", "RESNETS", "FPN") or section not in _DETECTRON2_SECTIONS


def _call(part: Callable, cfg: CfgNode, **other_arguments: Any) -> DictConfig:
    """A lazy call of `part` with the values that `cfg` has for its settings."""
    return L(part)(**other_arguments, **_arguments(settings_taken_by(part), cfg))


def _arguments(settings: Sequence[Setting], cfg: CfgNode) -> dict[str, Any]:
    arguments = {}
    for setting in settings:
        arguments[setting.name] = _escaped(reduce(getattr, setting.key.split("."), cfg))
    return arguments


def _escaped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return literal(value) if isinstance(value, str) else value


def _model(cfg: CfgNode) -> DictConfig:
    entry = detector_entry(cfg.MODEL.DETECTOR.NAME)
    parts = {}
    if "backbone" in inspect.signature(entry.detector).parameters:
        backbone_keys = {key: value for key, value in flatten(cfg).items() if is_backbone_key(key)}
        parts["backbone"] = L(registered_backbone)(**nest(backbone_keys)["MODEL"])
    detector = _call(entry.detector, cfg, **parts)
    loss = _call(entry.loss, cfg) if entry.loss else None
    return _call(AdaptiveDetector, cfg, detector=detector, loss=loss, adapters=_adapters(cfg, detector), class_names=[])


def _adapters(cfg: CfgNode, detector: DictConfig) -> dict[str, DictConfig]:
    """The four alignments. Their sizes refer to the detector's, so that they follow when a LazyConfig edits it."""
    settings, width = cfg.MODEL.ADAPTATION, "${...detector.width}"
    sizes = {
        name: f"${{...detector.{name}}}" if name in detector else value for name, value in _ALIGNMENT_SIZES.items()
    }
    query = {"width": width, "heads": sizes["heads"], "dropout": sizes["dropout"], "gamma": settings.GAMMA}
    encoder_query = query | {"layers": sizes["encoder_layers"]}
    return {
        "space": L(adaptation.SpaceAlignment)(weight=settings.SPACE_WEIGHT, **encoder_query),
        "channel": L(adaptation.ChannelAlignment)(
            weight=settings.CHANNEL_WEIGHT, pooled_side=settings.POOLED_SIDE, **encoder_query
        ),
        "instance": L(adaptation.InstanceAlignment)(
            weight=settings.INSTANCE_WEIGHT, layers=sizes["decoder_layers"], **query
        ),
        "backbone": L(adaptation.BackboneAlignment)(weight=settings.BACKBONE_WEIGHT, width=width),
    }


def _training_augmentations(settings: CfgNode) -> list[DictConfig]:
    augmentations = []
    if settings.RANDOM_FLIP != "none":
        flip = settings.RANDOM_FLIP
        augmentations.append(L(T.RandomFlip)(horizontal=flip == "horizontal", vertical=flip == "vertical"))
    if settings.CROP.ENABLED:
        crop = [
            L(resize)(short_sides=list(settings.CROP.MIN_SIZE_BEFORE)),
            L(T.RandomCrop)(crop_type=settings.CROP.TYPE, crop_size=list(settings.CROP.SIZE)),
        ]
        augmentations.append(L(Sometimes)(augmentations=crop, probability=settings.CROP.PROBABILITY))
    final_resize = L(resize)(
        short_sides=list(settings.MIN_SIZE_TRAIN),
        max_long_side=settings.MAX_SIZE_TRAIN,
        sampling=settings.MIN_SIZE_TRAIN_SAMPLING,
    )
    return [*augmentations, final_resize]


def _dataloader(cfg: CfgNode) -> dict[str, Any]:
    datasets = cfg.DATASETS
    test_resize = L(resize)(short_sides=[cfg.INPUT.MIN_SIZE_TEST], max_long_side=cfg.INPUT.MAX_SIZE_TEST)
    return {
        "train": L(TrainingLoader)(
            records=L(source_records)(
                datasets=_escaped(datasets.TRAIN),
                images=_escaped(datasets.TRAIN_IMAGES),
                class_names="${....model.class_names}",
                held_out=datasets.HELD_OUT,
            ),
            mapper=L(Mapper)(augmentations=_training_augmentations(cfg.INPUT)),
            total_batch_size=cfg.SOLVER.IMS_PER_BATCH,
            workers=cfg.DATALOADER.NUM_WORKERS,
            distinct_views=cfg.DATALOADER.DISTINCT_VIEWS,
            stream=0,
            order=0,
        ),
        "target": L(TrainingLoader)(
            records=L(target_records)(datasets=_escaped(datasets.TARGET), held_out="${...train.records.held_out}"),
            mapper="${..train.mapper}",
            total_batch_size="${..train.total_batch_size}",
            workers="${..train.workers}",
            distinct_views="${..train.distinct_views}",
            stream=1,
            order=0 if cfg.DATALOADER.SHARED_ORDER else 1,
        ),
        "test": L(evaluation_loaders)(
            datasets=_escaped(datasets.TEST),
            images=_escaped(datasets.TEST_IMAGES),
            mapper=L(Mapper)(augmentations=[test_resize]),
            workers="${..train.workers}",
        ),
    }
