"""Runs a plan's stages, and goes on where an earlier run of it stopped."""

from functools import partial
from pathlib import Path

from aqt.checkpoint.location import locate
from aqt.crosscheck.verdict import Verdict
from aqt.engine import launch, run_training
from aqt.engine.saving import FINAL
from aqt.report import write_report
from aqt.runtime import limits
from aqt.runtime.atomic import write_atomically
from aqt.runtime.hardware import checked_device
from aqt.runtime.logs import logging_to
from aqt.runtime.text_files import read_json
from aqt.workflow.checking import run_check
from aqt.workflow.plan import BASELINE, CHECK, REPORT, TRAIN, Plan, Stage
from aqt.workflow.results import AdaptResult, Scores
from aqt.workflow.text import TEXT_FILE, plan_to_text


def run_plan(plan: Plan, *, resume: bool = False) -> AdaptResult:
    """Run each stage that is not done, and record in plan.json when it is.

    Args:
        plan: from `make_plan` or `Plan.load`.
        resume: let a training stage go on from the checkpoint in its folder. Otherwise one is refused.
    """
    report = None
    if plan.fuse_with and not all(stage.done for stage in plan.stages if stage.name == CHECK):
        locate(plan.fuse_with)  # A download that fails should do so before training.
    for stage in plan.stages:
        if stage.name == REPORT:  # It replaces no file, so it can always run again.
            with logging_to(None, "warnings"):
                report = write_report([plan.output], plan.output, plan.device)
        elif stage.done:
            continue
        elif stage.name == CHECK:
            run_check(plan)
        else:
            # The plan is saved only once the trainer has accepted it, so a refusal leaves the old one.
            training = partial(_train, plan, stage, resume)
            launch(training, device=checked_device(plan.device), processes_per_machine=plan.processes)
        stage.done = True
        if stage.name == CHECK:  # It may have another partner than the plan that was saved for training.
            _save(plan)
        else:
            plan.save()
    scores = _scores_by_stage(plan)
    verdict = Verdict.load(plan.output) if any(stage.name == CHECK for stage in plan.stages) else None
    text = plan_to_text(plan)
    return AdaptResult(plan.output / FINAL, text, report, scores.get(TRAIN), scores.get(BASELINE), verdict)


def _train(plan: Plan, stage: Stage, resume: bool) -> None:
    """Each process builds the config itself, since its keys depend on the detectors that the process has imported."""
    title = "Adapting" if stage.name == TRAIN else "Training on the source alone"
    run_training(plan.config(stage), resume=resume, progress=title, on_start=partial(_save, plan))


def _save(plan: Plan) -> None:
    plan.save()
    write_atomically(plan.output / TEXT_FILE, f"{plan_to_text(plan)}\n")


def _scores_by_stage(plan: Plan) -> dict[str, Scores]:
    scores = {}
    if plan.survey.val_images:
        for stage in plan.training_stages:
            results = read_json(Path(stage.settings["OUTPUT_DIR"], "results.json"), limits.SETTINGS_BYTES)
            scores[stage.name] = Scores.from_results(results)
    return scores
