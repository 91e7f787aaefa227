"""A plan in words, as it is printed and kept in plan.txt. No program reads it."""

from tabulate import tabulate

from aqt.engine.building import as_tree
from aqt.runtime.hardware import checked_device, choose_precision
from aqt.workflow.estimate import held_out_images
from aqt.workflow.plan import Plan

TEXT_FILE = "plan.txt"


def plan_to_text(plan: Plan) -> str:
    """A table of the data, the recipe, the hardware and the time, and below it the notes on the data and the GPU."""
    cfg, survey = plan.config(plan.training_stages[0]), plan.survey
    precision = choose_precision(as_tree(cfg).train.precision, checked_device(plan.device))
    short_sides = ", ".join(map(str, cfg.INPUT.MIN_SIZE_TRAIN))
    views = f", over {cfg.DATALOADER.DISTINCT_VIEWS} views" if cfg.DATALOADER.DISTINCT_VIEWS else ""
    checks = [f"{held_out_images(cfg, survey)} held-out images choose the thresholds and give a verdict"]
    if plan.fuse_with:
        checks.append(f"each class is fused with {plan.fuse_with} as far as that helps")
    if len(plan.training_stages) > 1:
        checks.append("a second run trains on the source alone, to compare with")
    rows = {
        "source": f"{survey.source_images} images, {survey.boxes} boxes of {', '.join(survey.class_names)}",
        "target": f"{survey.target_images} images",
        "validation": f"{survey.val_images} images" if survey.val_images else "none, so the verdict is an estimate",
        "recipe": f"{plan.recipe}, from {cfg.MODEL.WEIGHTS or 'random weights'}",
        "image size": f"short side {short_sides}, long side at most {cfg.INPUT.MAX_SIZE_TRAIN}",
        "schedule": f"{cfg.SOLVER.MAX_ITER} steps of {cfg.SOLVER.IMS_PER_BATCH} image(s) from each domain{views}",
        "then": "\n".join(checks),
        "device": f"{plan.device}, {str(precision).removeprefix('torch.')}, {plan.processes} process(es)",
        "time": _duration(sum(stage.seconds for stage in plan.stages)),
    }
    paragraphs = [tabulate(rows.items(), tablefmt="plain", disable_numparse=True)]
    if survey.notes:
        paragraphs.append("\n  ".join(["Notes on the data:", *survey.notes]))
    if plan.why_no_gpu:
        paragraphs.append(f"This runs on the CPU. {plan.why_no_gpu}")
    return "\n\n".join(paragraphs)


def _duration(seconds: float) -> str:
    if seconds <= 45:
        return "under a minute"
    if seconds < 90:
        return "about a minute"
    if seconds < 5400:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:.1f} hours"
