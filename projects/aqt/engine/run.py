"""Trains or scores the model that a config describes, and keeps the run's files in its output folder."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase, default_writers, hooks
from detectron2.utils import comm
from omegaconf import DictConfig

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import DELIVERED_ENTRIES, add_delivered_parts
from aqt.checkpoint.structure import explain_damaged_checkpoint
from aqt.config.description import describe_model
from aqt.config.keys import literal
from aqt.config.lazy import build
from aqt.data.loaders import TrainingLoader
from aqt.engine.assembly import build_trainer
from aqt.engine.building import as_tree, follows_its_weights, load_into, load_trained_model, take_settings_from
from aqt.engine.data_checks import check_has_boxes, check_held_out
from aqt.engine.output import back_up_scores, check_no_links, discard_unsaved_steps, lock_output
from aqt.engine.progress import ProgressBars
from aqt.engine.saved_config import check_training_unchanged, save_config
from aqt.engine.saving import CheckpointHook, holds_checkpoints, newest_checkpoint
from aqt.engine.schedule import check_methods_start, phase_starts
from aqt.engine.scoring import EvaluationHook, Results, Scorer
from aqt.engine.trainer import Trainer
from aqt.runtime.destinations import numbered_path
from aqt.runtime.errors import InputError
from aqt.runtime.logs import logging_to

logger = logging.getLogger(__name__)


def run_training(
    cfg: CfgNode | DictConfig,
    *,
    resume: bool = False,
    console: bool = True,
    progress: str = "",
    on_start: Callable[[], None] = lambda: None,
) -> Results:
    """Train, evaluate, and return the scores.

    SIGTERM and Ctrl-C save a checkpoint, and then raise `KeyboardInterrupt`.

    Args:
        resume: go on from the output folder's newest checkpoint, if it has one.
        console: also print the log.
        progress: the title of progress bars to show, and of the log then only the warnings.
        on_start: called in the first process once the settings, data and weights are accepted, with the output
            folder locked. A run that is refused changes nothing there but its log.
    """
    tree = as_tree(cfg)
    settings, folder = tree.train, Path(tree.train.output_dir)
    with lock_output(folder):
        if holds_checkpoints(folder) and not resume:
            raise InputError(f"{folder} holds a run already. Continue it with --resume, or choose another OUTPUT_DIR.")
        with logging_to(folder, "warnings" if console and progress else console):
            trainer, scorer, entries = _ready_trainer(tree)
            is_finished = trainer.start_iter == settings.max_iter or bool(trainer.method.stop_reason)
            if is_finished:
                check_training_unchanged(cfg, folder)
            if progress and comm.is_main_process():
                loader, scorer.progress = tree.dataloader.train, f"{progress}, on the validation set"
                trainer.register_hooks([ProgressBars(progress, loader.distinct_views, loader.total_batch_size)])
            trainer.register_hooks(_hooks(tree, trainer, scorer, entries))
            comm.synchronize()  # The other processes read the config that the first is about to replace.
            if comm.is_main_process():
                discard_unsaved_steps(folder, trainer.start_iter)
                if scorer.loaders or not is_finished:  # New scores will come, or the model will change.
                    back_up_scores(folder)
                save_config(cfg, folder)
                on_start()
                writers = default_writers(str(folder), settings.max_iter)
                trainer.register_hooks([hooks.PeriodicWriter(writers, settings.log_period)])
            logger.info(
                "Training on %s in %s with %d process(es), seed %d. Classes: %s. Alignment: %s. Burn-in: %d step(s).",
                *(trainer.model.device, trainer.precision, comm.get_world_size(), settings.seed),
                *(", ".join(trainer.model.class_names), ", ".join(trainer.model.adapters) or "none"),
                trainer.method.burn_in,
            )
            trainer.train(trainer.start_iter, settings.max_iter)
            return scorer.latest


def _ready_trainer(tree: DictConfig) -> tuple[Trainer, Scorer, dict[str, Any]]:
    """Build the trainer, check its data, and load its initial weights or the output folder's newest checkpoint.

    It also returns the entries that the run's next checkpoints take over.
    """
    settings, folder = tree.train, Path(tree.train.output_dir)
    path, checkpoint = newest_checkpoint(folder) or (None, None)
    if len(set(comm.all_gather(checkpoint and checkpoint["iteration"]))) > 1:
        raise InputError(f"The machines find different checkpoints in {folder}. Share it, or copy it to each.")
    if checkpoint and checkpoint["iteration"] >= settings.max_iter:
        steps_done = checkpoint["iteration"] + 1
        raise InputError(f"{path} is at step {steps_done}, past SOLVER.MAX_ITER, {settings.max_iter}.")
    if settings.seed < 0:
        settings.seed = checkpoint["trainer"]["seed"] if checkpoint else int(comm.shared_random_seed())
    starts = phase_starts(tree, checkpoint)
    check_methods_start(tree, starts)
    settings.burn_in, settings.views_start = starts["burn_in"]["step"], starts["views_start"]["step"]
    # Read as late as possible, so that a mistake in the settings or the data shows before any download.
    first_weights = cache(lambda: read_checkpoint(settings.init_checkpoint))
    if follows_its_weights(tree) and (checkpoint or settings.init_checkpoint):
        take_settings_from(checkpoint or first_weights(), tree)
    trainer, scorer = build_trainer(tree)
    _check_data(trainer, scorer)
    delivered = {}
    if checkpoint:
        restore(trainer, checkpoint, str(path), tree)
        if trainer.start_iter == settings.max_iter or trainer.method.stop_reason:  # The model will not change.
            delivered = {key: checkpoint[key] for key in DELIVERED_ENTRIES if key in checkpoint}
    elif settings.init_checkpoint:
        load_into(trainer.model, first_weights(), settings.init_checkpoint, tree)
    if delivered:
        add_delivered_parts(trainer.method.delivered_model, delivered, str(path))
    return trainer, scorer, {"starts": starts} | delivered


def _check_data(trainer: Trainer, scorer: Scorer) -> None:
    validation = []
    for loader in scorer.loaders.values():
        loader.check_images()
        validation += loader.dataset.records
    for stream in trainer.streams:
        # A LazyConfig may bring its own loader.
        if not (stream.labelled and isinstance(stream.loader, TrainingLoader)):
            continue
        training = stream.loader.samples.records
        check_has_boxes(training, "DATASETS.TRAIN")
        advice = "Give other images as DATASETS.TEST. To score training images, use --eval-only after the run."
        check_held_out(validation, training, advice)


def _hooks(tree: DictConfig, trainer: Trainer, scorer: Scorer, entries: dict[str, Any]) -> list[HookBase]:
    settings = tree.train
    evaluation = EvaluationHook(settings.eval_period, lambda: scorer(trainer.method.delivered_model))
    recipe_hooks = _build_recipe_hooks(settings)
    if not comm.is_main_process():
        return [evaluation, *recipe_hooks]
    description = describe_model(tree) | {"started_from": _initial_weights_id(tree)} | entries
    folder, period, keep = Path(settings.output_dir), settings.checkpoint_period, settings.checkpoints_to_keep
    saving = CheckpointHook(folder, description, period=period, keep=keep)
    return [hooks.IterationTimer(), saving, evaluation, *recipe_hooks]


def _build_recipe_hooks(settings: DictConfig) -> list[HookBase]:
    """The hooks in `train.hooks`. They run in every process, after saving and scoring and before the writers."""
    built = []
    for entry in settings.hooks:
        hook = build(entry) if isinstance(entry, DictConfig) else entry
        if not isinstance(hook, HookBase):
            raise InputError(f"train.hooks takes a LazyCall of a Detectron2 hook in each entry, not {hook!r:.80}.")
        built.append(hook)
    return built


def _initial_weights_id(tree: DictConfig) -> str:
    """The first weights' name, and a checksum in place of their path, which is the user's own business."""
    weights = tree.train.init_checkpoint
    return f"{Path(weights).name or 'none'} ({zlib.crc32(ascii([weights, *tree.train.init_classes]).encode()):08x})"


def run_evaluation(cfg: CfgNode | DictConfig, *, resume: bool = False, console: bool = True) -> Results:
    """Score the config's weights or, with `resume`, the output folder's last checkpoint, and return the scores."""
    tree = as_tree(cfg)
    folder = Path(tree.train.output_dir)
    if not tree.dataloader.test.datasets:
        raise InputError("There is nothing to evaluate on. Set DATASETS.TEST.")
    weights, output = tree.train.init_checkpoint, folder
    if resume:
        weights, _ = newest_checkpoint(folder) or (weights, None)
    if holds_checkpoints(folder):  # A run's own scores stay as they are.
        output = numbered_path(folder / "eval")
    output = comm.all_gather(output)[0]
    tree.train.output_dir = literal(str(output))
    check_no_links(output)
    with logging_to(output, console):
        model = load_trained_model(tree, weights)
        logger.info("Writing scores to %s", output)
        scorer = Scorer(tree, model)
        if comm.is_main_process():
            back_up_scores(output)
        return scorer()


def restore(trainer: Trainer, checkpoint: dict[str, Any], origin: str, tree: DictConfig) -> None:
    """Go on from `checkpoint` with the settings of `tree`. One that can no longer take effect is refused."""
    if checkpoint.get("started_from", _initial_weights_id(tree)) != _initial_weights_id(tree):
        raise InputError(
            f"{origin} began from the weights {checkpoint['started_from']}, so MODEL.WEIGHTS and "
            "MODEL.WEIGHTS_CLASSES cannot change on --resume. Set them as they were, or choose another OUTPUT_DIR."
        )
    if checkpoint.get("class_names") != trainer.model.class_names:
        raise InputError(f"{origin} is no run on the classes {', '.join(trainer.model.class_names)}, in that order.")
    load_into(trainer.model, checkpoint, origin, tree)
    with explain_damaged_checkpoint(origin):
        trainer.load_state_dict(checkpoint["trainer"])
    trainer.start_iter = trainer.iter + 1
    trainer.method.resume_at(trainer.start_iter, checkpoint.get("stopped", ""))
