"""Turns a YAML config into a LazyConfig tree, so that both kinds of recipe feed one trainer."""

import inspect
from collections.abc import Callable, Sequence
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
from aqt.data.loaders import (
    TrainingLoader,
    evaluation_loaders,
    source_records,
    target_records,
)
from aqt.data.transforms.augmentation import Mapper, Sometimes, resize
from aqt.data.transforms.views import StrongViews
from aqt.detectors import DETR, DeformableDETR
from aqt.losses import SetLoss, SoftmaxSetLoss
from aqt.meta_arch import AdaptiveDetector, Teacher, registered_backbone
from aqt.runtime.errors import InputError
from aqt.solver import StepSchedule, build_optimizer

SECTIONS = ("model", "dataloader", "optimizer", "lr_multiplier", "train")
# Each detector, and its loss. They take their arguments from MODEL.DETECTOR and MODEL.LOSS.
DETECTORS: dict[str, tuple[Callable, Callable]] = {
    "DeformableDETR": (DeformableDETR, SetLoss),
    "DETR": (DETR, SoftmaxSetLoss),
}
_DETECTRON2_SECTIONS = set(get_cfg().MODEL)


def to_lazy(cfg: CfgNode) -> DictConfig:
    """The tree that a LazyConfig file would define. It reads no data."""
    solver = cfg.SOLVER
    sections = {
        "model": _model(cfg),
        "dataloader": _dataloader(cfg),
        "optimizer": L(build_optimizer)(
            lr=solver.BASE_LR,
            backbone_multiplier=solver.BACKBONE_MULTIPLIER,
            sampling_multiplier=solver.SAMPLING_MULTIPLIER,
            weight_decay=solver.WEIGHT_DECAY,
        ),
        "lr_multiplier": L(StepSchedule)(
            max_iter="${..train.max_iter}",
            drops=list(solver.STEPS),
            gamma=solver.GAMMA,
            warmup_iters=solver.WARMUP_ITERS,
            warmup_factor=solver.WARMUP_FACTOR,
        ),
        "train": {
            "output_dir": literal(cfg.OUTPUT_DIR),
            "init_checkpoint": literal(cfg.MODEL.WEIGHTS),
            "init_classes": _literals(cfg.MODEL.WEIGHTS_CLASSES),
            "device": cfg.MODEL.DEVICE,
            "compile": cfg.MODEL.COMPILE,
            "seed": cfg.SEED,
            "max_iter": solver.MAX_ITER,
            "burn_in": solver.BURN_IN,
            "views": L(StrongViews)(**_arguments(StrongViews, cfg.INPUT.STRONG)),
            "views_start": cfg.INPUT.STRONG.START,
            "teacher": L(Teacher)(**_arguments(Teacher, cfg.MODEL.TEACHER)),
            "images_per_pass": solver.IMS_PER_PASS,
            "clip_norm": solver.CLIP_GRADIENTS.CLIP_VALUE if solver.CLIP_GRADIENTS.ENABLED else 0.0,
            "precision": solver.AMP.DTYPE if solver.AMP.ENABLED else "float32",
            "checkpoint_period": solver.CHECKPOINT_PERIOD,
            "checkpoints_to_keep": solver.CHECKPOINTS_TO_KEEP,
            "eval_period": cfg.TEST.EVAL_PERIOD,
            "vis_period": cfg.VIS_PERIOD,
            "log_period": 20,
        },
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


def _literals(texts: Sequence[str]) -> list[str]:
    return [literal(text) for text in texts]


def _arguments(part: Callable, section: CfgNode) -> dict[str, Any]:
    """Those of a section's keys that `part` takes."""
    return {name: section[name.upper()] for name in inspect.signature(part).parameters if name.upper() in section}


def _model(cfg: CfgNode) -> DictConfig:
    if cfg.MODEL.DETECTOR.NAME not in DETECTORS:
        raise InputError(f"MODEL.DETECTOR.NAME is {cfg.MODEL.DETECTOR.NAME!r}. Use one of: {', '.join(DETECTORS)}.")
    detector, loss = DETECTORS[cfg.MODEL.DETECTOR.NAME]
    backbone_keys = nest({key: value for key, value in flatten(cfg).items() if is_backbone_key(key)})["MODEL"]
    backbone = L(registered_backbone)(**backbone_keys)
    settings = cfg.MODEL.ADAPTATION
    width = {"width": "${...detector.width}"}
    query = {
        **width,
        "heads": "${...detector.heads}",
        "dropout": "${...detector.dropout}",
        "gamma": settings.GAMMA,
    }
    encoder_query = {**query, "layers": "${...detector.encoder_layers}"}
    return L(AdaptiveDetector)(
        detector=L(detector)(backbone=backbone, **_arguments(detector, cfg.MODEL.DETECTOR)),
        loss=L(loss)(**_arguments(loss, cfg.MODEL.LOSS)),
        adapters={
            "space": L(adaptation.SpaceAlignment)(weight=settings.SPACE_WEIGHT, **encoder_query),
            "channel": L(adaptation.ChannelAlignment)(
                weight=settings.CHANNEL_WEIGHT, pooled_side=settings.POOLED_SIDE, **encoder_query
            ),
            "instance": L(adaptation.InstanceAlignment)(
                weight=settings.INSTANCE_WEIGHT, layers="${...detector.decoder_layers}", **query
            ),
            "backbone": L(adaptation.BackboneAlignment)(weight=settings.BACKBONE_WEIGHT, **width),
        },
        class_names=[],
        pixel_mean=list(cfg.MODEL.PIXEL_MEAN),
        pixel_std=list(cfg.MODEL.PIXEL_STD),
        detections_per_image=cfg.TEST.DETECTIONS_PER_IMAGE,
        pseudo_label_weight=cfg.MODEL.TEACHER.LABEL_WEIGHT,
    )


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
                datasets=_literals(datasets.TRAIN),
                images=_literals(datasets.TRAIN_IMAGES),
                class_names="${....model.class_names}",
            ),
            mapper=L(Mapper)(augmentations=_training_augmentations(cfg.INPUT)),
            total_batch_size=cfg.SOLVER.IMS_PER_BATCH,
            workers=cfg.DATALOADER.NUM_WORKERS,
            stream=0,
            order=0,
        ),
        "target": L(TrainingLoader)(
            records=L(target_records)(datasets=_literals(datasets.TARGET)),
            mapper="${..train.mapper}",
            total_batch_size="${..train.total_batch_size}",
            workers="${..train.workers}",
            stream=1,
            order=0 if cfg.DATALOADER.SHARED_ORDER else 1,
        ),
        "test": L(evaluation_loaders)(
            datasets=_literals(datasets.TEST),
            images=_literals(datasets.TEST_IMAGES),
            mapper=L(Mapper)(augmentations=[test_resize]),
            workers="${..train.workers}",
        ),
    }
