"""From a config to a finished run."""

import logging
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, instantiate
from detectron2.engine import default_writers, hooks
from detectron2.evaluation import inference_on_dataset
from detectron2.utils import comm
from omegaconf import DictConfig

from aqt.checkpoint import Checkpointer, load_weights, read_checkpoint
from aqt.checkpoint.weights import apply_checkpoint, holds_detector
from aqt.config import to_lazy
from aqt.config.description import describe
from aqt.config.lazy import set_classes, source_class_names
from aqt.config.validation import check_yaml
from aqt.data.loaders import TrainingLoader
from aqt.engine.hardware import autocast, checked_device, choose_precision
from aqt.engine.output import logging_to, save_config
from aqt.engine.trainer import Trainer
from aqt.errors import InputError
from aqt.evaluation import AP50Evaluator
from aqt.meta_arch import AdaptiveDetector
from aqt.solver import to_step

logger = logging.getLogger(__name__)

Results = dict[str, Any]


def as_tree(cfg: CfgNode | DictConfig) -> DictConfig:
    """A LazyConfig tree that may be changed, from either kind of config."""
    if isinstance(cfg, CfgNode):
        check_yaml(cfg)
        return to_lazy(cfg)
    return deepcopy(cfg)


def run_training(cfg: CfgNode | DictConfig, *, resume: bool = False, console: bool = True) -> Results:
    """Train, evaluate, and return the scores. With `resume`, go on from the output folder's last checkpoint."""
    tree = as_tree(cfg)
    settings, folder = tree.train, Path(tree.train.output_dir)
    last = _last_checkpoint(folder)
    if last and not resume:
        raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another OUTPUT_DIR.")
    with logging_to(folder, console):
        checkpoint = read_checkpoint(last) if last else None
        seed = settings.seed
        if seed < 0:
            seed = checkpoint["trainer"]["seed"] if checkpoint else int(comm.shared_random_seed())
        torch.manual_seed(seed)

        # Everything that a user can get wrong is checked before any download.
        set_classes(tree, list(tree.model.class_names) or source_class_names(tree))
        source_loader = instantiate(tree.dataloader.train)
        model = _build_model(tree)
        target_loader = _target_loader(tree, source_loader) if model.adapters else None
        evaluation = _Evaluation(tree, model)
        if checkpoint:
            if checkpoint["class_names"] != model.class_names:
                raise InputError(f"{last} was trained on the classes {checkpoint['class_names']}, not {model.class_names}.")
            apply_checkpoint(model, checkpoint, str(last))
        else:
            load_weights(model, settings.init_checkpoint, settings.init_classes)

        trainer = Trainer(
            model=model,
            source_loader=source_loader,
            target_loader=target_loader,
            optimizer=_build_optimizer(tree, model),
            lr_multiplier=instantiate(tree.lr_multiplier),
            seed=seed,
            burn_in=to_step(settings.burn_in, settings.max_iter),
            images_per_pass=settings.images_per_pass,
            clip_norm=settings.clip_norm,
            precision=evaluation.precision,
        )
        trainer.register_hooks(_hooks(tree, trainer, evaluation))
        if checkpoint:
            trainer.load_state_dict(checkpoint["trainer"])
        start = trainer.iter + 1 if checkpoint else 0
        if start > settings.max_iter:
            raise InputError(f"{last} is at step {start}, past SOLVER.MAX_ITER, {settings.max_iter}.")
        if comm.is_main_process():
            save_config(cfg, folder)
        logger.info(
            "Training on %s in %s with %d process(es), seed %d. Classes: %s. Alignment: %s.",
            *(model.device, trainer.precision, comm.get_world_size(), seed),
            *(", ".join(model.class_names), ", ".join(model.adapters) or "none, the source alone"),
        )
        trainer.train(start, settings.max_iter)
        return evaluation.results


def run_evaluation(cfg: CfgNode | DictConfig, *, resume: bool = False, console: bool = True) -> Results:
    """Score the config's weights or, with `resume`, the output folder's last checkpoint."""
    tree = as_tree(cfg)
    folder = Path(tree.train.output_dir)
    with logging_to(folder, console):
        model = load_trained_model(tree, (resume and _last_checkpoint(folder)) or tree.train.init_checkpoint)
        evaluation = _Evaluation(tree, model)
        if not evaluation.loaders:
            raise InputError("There is nothing to evaluate on. Set DATASETS.TEST.")
        return evaluation()


def load_trained_model(tree: DictConfig, weights: str | Path) -> AdaptiveDetector:
    """The tree's model with a whole detector's weights. Its classes are the file's, if that names them."""
    if not weights:
        raise InputError("Set MODEL.WEIGHTS to a trained model.")
    checkpoint, stated = read_checkpoint(weights), list(tree.train.init_classes)
    if not holds_detector(checkpoint):
        raise InputError(f"{weights} holds no trained detector. Set MODEL.WEIGHTS to one.")
    set_classes(tree, stated or checkpoint.get("class_names") or list(tree.model.class_names) or source_class_names(tree))
    model = _build_model(tree)
    apply_checkpoint(model, checkpoint, str(weights), stated)
    return model.eval()


def _last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / "last_checkpoint"
    return folder / pointer.read_text().strip() if pointer.is_file() else None


def _build_model(tree: DictConfig) -> AdaptiveDetector:
    device = checked_device(tree.train.device)
    return instantiate(tree.model).to(device)


def _build_optimizer(tree: DictConfig, model: AdaptiveDetector) -> torch.optim.Optimizer:
    return instantiate({**tree.optimizer, "model": model})


def _target_loader(tree: DictConfig, source: TrainingLoader) -> TrainingLoader:
    if not tree.dataloader.target.records.get("datasets", True):
        raise InputError("This recipe adapts to a target. Set DATASETS.TARGET to a folder of images.")
    target = instantiate(tree.dataloader.target)
    if target.order == source.order and target.size != source.size:
        raise InputError(
            f"DATALOADER.SHARED_ORDER pairs each source image with a target image, but there are {source.size} "
            f"and {target.size}. Set it to False."
        )
    return target


class _Evaluation:
    """Scores a model on each test set. With one set, results and results.json are not nested under its name."""

    def __init__(self, tree: DictConfig, model: AdaptiveDetector) -> None:
        self.model = model
        self.precision = choose_precision(tree.train.precision, model.device)
        loaders = instantiate(tree.dataloader.test)
        self.loaders = {
            f"test{index}_{Path(loader.dataset.name).stem}" if len(loaders) > 1 else "": loader
            for index, loader in enumerate(loaders)
        }
        self.evaluators = {
            name: AP50Evaluator(loader.dataset, model.class_names or None, str(Path(tree.train.output_dir, name)))
            for name, loader in self.loaders.items()
        }
        self.results: Results = {}

    def __call__(self) -> Results:
        with autocast(self.model.device, self.precision):
            results = {
                name: inference_on_dataset(self.model, loader, self.evaluators[name])
                for name, loader in self.loaders.items()
            }
        self.results = results.get("", results)
        return self.results


def _hooks(tree: DictConfig, trainer: Trainer, evaluation: _Evaluation) -> list[Any]:
    settings = tree.train
    scoring = hooks.EvalHook(settings.eval_period, evaluation)
    if not comm.is_main_process():
        return [scoring]
    checkpointer = Checkpointer(trainer.model, settings.output_dir, description=describe(tree), trainer=trainer)
    return [
        hooks.IterationTimer(),
        hooks.PeriodicCheckpointer(
            checkpointer, settings.checkpoint_period, max_to_keep=settings.checkpoints_to_keep or None
        ),
        scoring,
        hooks.PeriodicWriter(default_writers(settings.output_dir, settings.max_iter), settings.log_period),
    ]
