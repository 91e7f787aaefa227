"""`aqt.adapt`: from labelled source images and unlabelled target images to an adapted detector."""

from collections.abc import Sequence

from aqt.engine.saving import FINAL
from aqt.runtime.errors import InputError
from aqt.runtime.logs import logging_to
from aqt.workflow.arguments import (
    METHODS,
    MODELS,
    AnyPath,
    OneOrMorePaths,
    as_list,
    checked_path,
    choice,
    duration,
    optional_path_text,
    optional_text,
    path_texts,
    whole_number,
)
from aqt.workflow.overrides import Overrides, override_list
from aqt.workflow.planner import make_plan
from aqt.workflow.public import public_function
from aqt.workflow.results import AdaptResult
from aqt.workflow.running import run_plan
from aqt.workflow.survey import Data, Labels
from aqt.workflow.text import plan_to_text


@public_function
def adapt(
    *,
    source: OneOrMorePaths,
    target: OneOrMorePaths,
    output: AnyPath,
    source_images: AnyPath | Sequence[AnyPath | None] | None = None,
    val: AnyPath | None = None,
    val_images: AnyPath | None = None,
    time: str | float | None = None,
    baseline: bool | None = None,
    model: str | None = None,
    method: str | None = None,
    weights: AnyPath | None = None,
    backbone: AnyPath | None = None,
    fuse_with: AnyPath | None = None,
    steps: int | None = None,
    device: str | None = None,
    num_gpus: int = 1,
    dry_run: bool = False,
    resume: bool = False,
    overrides: Overrides = None,
) -> AdaptResult:
    """Check the data, choose and print a plan, train a detector that suits the target, and write a report.

        run = aqt.adapt(source="day.json", source_images="day/", target="night/", output="run/")
        predictor = aqt.Predictor(run.weights)

    Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.

    Args:
        source: labels in any format that aqt reads, or a registered name. Several are pooled.
        target: a folder of unlabelled images like those that the detector will see. Several are pooled.
        output: a new or empty folder.
        source_images: the folder of each source's images, or None where the layout shows it.
        val: labels of target images. They are scored, and choose nothing.
        val_images: the folder of those images.
        time: a budget to fit the plan to, in seconds or as "90s", "5m" or "2h". Scoring `val` takes more.
        baseline: also train on the source alone, to compare with. By default for the model "dino", without `time`.
        model: "dino", "detr", "small" or "full". By default "dino", or the one that `weights` hold.
        method: "plus", the default, or "aqt", the paper's.
        weights: a detector or a ResNet to start from, as a file or a hub model.
        backbone: a DINOv2 or DINOv3 for the model "dino", which it implies, as a hub name or a folder.
        fuse_with: a detector whose boxes may be fused with the trained one's, or "none". By default the COCO DETR for
            the model "dino", and none for the others.
        steps: the length of training. By default it follows the number of images.
        device: "cpu" or "cuda". By default a GPU if there is one.
        num_gpus: the number of processes: one for each GPU, or CPU processes.
        dry_run: stop once the plan is printed, and write nothing.
        resume: go on with the plan and the checkpoint in `output`.
        overrides: config keys and values that win over the plan, such as `{"SEED": 1}`.
    """
    data = Data(_sources(source, source_images), path_texts(target, "--target"), _validation_set(val, val_images))
    if steps is not None:
        steps = whole_number(steps, "--steps")
    if backbone is not None:
        if weights is not None or model not in (None, "dino"):
            raise InputError("--backbone starts a new --model dino, so give neither --weights nor another --model.")
        model, weights = "dino", optional_path_text(backbone, "--backbone")
    with logging_to(None, "warnings"):
        plan = make_plan(
            data,
            checked_path(output, "--output"),
            model=choice(model, "--model", MODELS),
            method=choice(method, "--method", METHODS),
            weights=optional_path_text(weights, "--weights"),
            fuse_with=optional_path_text(fuse_with, "--fuse-with"),
            steps=steps,
            seconds=duration(time, "--time"),
            device=optional_text(device),
            processes=whole_number(num_gpus, "--num-gpus"),
            baseline=baseline,
            resume=resume,
            overrides=override_list(overrides),
        )
    text = plan_to_text(plan)
    print(f"\n{text}\n", flush=True)
    if dry_run:
        return AdaptResult(plan.output / FINAL, text)
    return run_plan(plan, resume=resume)


def _sources(source: object, source_images: object) -> list[Labels]:
    labels = path_texts(source, "--source")
    folders = as_list(source_images) or [None] * len(labels)
    if len(folders) != len(labels):
        raise InputError(
            f"There are {len(labels)} --source, but {len(folders)} --source-images. "
            "Give one for each, and None where the layout shows the images."
        )
    sources = []
    for path, folder in zip(labels, folders, strict=True):
        sources.append(Labels(path, optional_path_text(folder, "--source-images")))
    return sources


def _validation_set(val: object, val_images: object) -> Labels | None:
    labels, images = optional_path_text(val, "--val"), optional_path_text(val_images, "--val-images")
    if labels:
        return Labels(labels, images)
    if images:
        raise InputError("--val-images needs --val, their labels.")
    return None
