"""From a config to a finished run."""

import logging
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import default_writers, hooks
from detectron2.utils import comm
from omegaconf import DictConfig

from aqt.checkpoint import Checkpointer, load_weights, read_checkpoint
from aqt.checkpoint.weights import apply_checkpoint
from aqt.config.classes import set_classes, source_class_names
from aqt.config.description import describe
from aqt.config.keys import literal
from aqt.config.lazy import build
from aqt.data.loaders import TrainingLoader
from aqt.engine.building import as_tree, build_model, load_trained_model
from aqt.engine.output import last_checkpoint, logging_to, save_config, unused_folder
from aqt.engine.scoring import Results, Scoring
from aqt.engine.teaching import Teaching
from aqt.engine.trainer import Trainer
from aqt.errors import InputError
from aqt.meta_arch import AdaptiveDetector
from aqt.solver import to_step

logger = logging.getLogger(__name__)


def run_training(cfg: CfgNode | DictConfig, *, resume: bool = False, console: bool = True) -> Results:
    """Train, evaluate, and return the scores. With `resume`, go on from the output folder's last checkpoint."""
    tree = as_tree(cfg)
    settings, folder = tree.train, Path(tree.train.output_dir)
    last = last_checkpoint(folder)
    if last and not resume:
        raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another OUTPUT_DIR.")
    with logging_to(folder, console):
        checkpoint = read_checkpoint(last) if last else None
        if len(set(comm.all_gather(checkpoint and checkpoint.get("iteration")))) > 1:
            raise InputError(f"The machines find different checkpoints in {folder}. Share it, or copy it to each.")
        if settings.seed < 0:
            settings.seed = checkpoint["trainer"]["seed"] if checkpoint else int(comm.shared_random_seed())
        trainer, scoring = build_trainer(tree)
        for loader in scoring.loaders.values():
            loader.check_images()
        # Only now, so that a mistake in the settings or the data shows before any download.
        if checkpoint:
            _restore(trainer, checkpoint, str(last), settings.max_iter)
        else:
            load_weights(trainer.model, settings.init_checkpoint, settings.init_classes)

        evaluation = hooks.EvalHook(settings.eval_period, lambda: scoring(trainer.delivered_model))
        if comm.is_main_process():
            save_config(cfg, folder)
            checkpointer = Checkpointer(
                trainer.model,
                str(folder),
                description=describe(tree),
                delivered=lambda: trainer.delivered_model,
                trainer=trainer,
            )
            saving = hooks.PeriodicCheckpointer(
                checkpointer,
                settings.checkpoint_period or settings.max_iter + 1,
                max_to_keep=settings.checkpoints_to_keep or None,
            )
            writing = hooks.PeriodicWriter(default_writers(str(folder), settings.max_iter), settings.log_period)
            trainer.register_hooks([hooks.IterationTimer(), saving, evaluation, writing])
            if trainer.start_iter == settings.max_iter:  # No step is left that would save it.
                checkpointer.save("model_final", iteration=trainer.iter)
        else:
            trainer.register_hooks([evaluation])
        logger.info(
            "Training on %s in %s with %d process(es), seed %d. Classes: %s. Alignment: %s.",
            *(trainer.model.device, trainer.precision, comm.get_world_size(), settings.seed),
            *(", ".join(trainer.model.class_names), ", ".join(trainer.model.adapters) or "none, the source alone"),
        )
        if trainer.target_loader and trainer.burn_in >= settings.max_iter:
            logger.warning("SOLVER.BURN_IN covers all %d steps, so this run will not adapt.", settings.max_iter)
        trainer.train(trainer.start_iter, settings.max_iter)
        return scoring.latest


def run_evaluation(cfg: CfgNode | DictConfig, *, resume: bool = False, console: bool = True) -> Results:
    """Score the config's weights or, with `resume`, the output folder's last checkpoint."""
    tree = as_tree(cfg)
    folder = Path(tree.train.output_dir)
    if not tree.dataloader.test.datasets:
        raise InputError("There is nothing to evaluate on. Set DATASETS.TEST.")
    last = last_checkpoint(folder)
    # A run's own scores stay as they are.
    output = comm.all_gather(unused_folder(folder / "eval") if last else folder)[0]
    tree.train.output_dir = literal(str(output))
    with logging_to(output, console):
        model = load_trained_model(tree, (resume and last) or tree.train.init_checkpoint)
        logger.info("Writing scores to %s", output)
        return Scoring(tree, model)()


def build_trainer(tree: DictConfig) -> tuple[Trainer, Scoring]:
    """A trainer with a newly drawn model and no hooks, and what scores that model. It reads and checks the labels."""
    settings = tree.train
    torch.manual_seed(settings.seed)
    set_classes(tree, source_class_names(tree))
    source_loader = build(tree.dataloader.train)
    model = build_model(tree)
    scoring = Scoring(tree, model)
    teaching = _teaching(tree, model)
    adapts = model.adapters or model.pseudo_label_weight or teaching.restyles
    trainer = Trainer(
        model=model,
        source_loader=source_loader,
        target_loader=_target_loader(tree, source_loader) if adapts else None,
        optimizer=build(tree.optimizer, model=model),
        lr_multiplier=build(tree.lr_multiplier),
        seed=settings.seed,
        burn_in=to_step(settings.burn_in, settings.max_iter),
        teaching=teaching,
        images_per_pass=settings.images_per_pass,
        clip_norm=settings.clip_norm,
        precision=scoring.precision,
    )
    return trainer, scoring


def _teaching(tree: DictConfig, model: AdaptiveDetector) -> Teaching:
    teacher, views = tree.train.get("teacher"), tree.train.get("views")
    averages = teacher and teacher.average_span
    if model.pseudo_label_weight and not averages:
        raise InputError("Pseudo-labels need a teacher. Set MODEL.TEACHER.AVERAGE_SPAN, to 0.1 for example.")
    return Teaching(build(teacher, model=model) if averages else None, build(views) if views else None)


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


def _restore(trainer: Trainer, checkpoint: dict[str, Any], origin: str, max_iter: int) -> None:
    if checkpoint.get("class_names") != trainer.model.class_names:
        raise InputError(f"{origin} is no run on the classes {', '.join(trainer.model.class_names)}, in that order.")
    apply_checkpoint(trainer.model, checkpoint, origin)
    trainer.load_state_dict(checkpoint["trainer"])
    trainer.start_iter = trainer.iter + 1
    if trainer.start_iter > max_iter:
        raise InputError(f"{origin} is at step {trainer.start_iter}, past SOLVER.MAX_ITER, {max_iter}.")
