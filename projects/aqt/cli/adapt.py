"""Adapt a detector from labelled images to a folder of unlabelled ones."""

import argparse
from pathlib import Path
from typing import Any

from .detector import add_device_argument
from .train import launch_reporting


class _SourceImages(argparse.Action):
    """Collects each --source-images, with the number of --source options that came before it."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, folder: Any, option: str | None = None) -> None:
        namespace.source_images = [*namespace.source_images, (len(namespace.source or []), folder)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", action="append", required=True, metavar="LABELS", help="labelled images; repeat it to pool several")
    add(
        "--source-images",
        action=_SourceImages,
        default=[],
        metavar="DIR",
        help="the images of the --source before it, where the layout does not show them",
    )
    add(
        "--target",
        action="append",
        required=True,
        metavar="DIR",
        help="unlabelled images like those that the detector will see; repeat it to pool several",
    )
    add("--val", default="", metavar="LABELS", help="labelled target images. They are scored, and choose nothing")
    add("--val-images", default="", metavar="DIR")
    add("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--baseline", action="store_true", help="also train on the source alone, to see what adaptation bought")
    add("--model", default="", choices=["detr", "small", "full"], help="default: chosen from the data")
    add("--method", default="", choices=["plus", "aqt"], help="aqt is the paper's (default: plus)")
    add("--weights", default="", metavar="FILE", help="a detector or a ResNet to start from: a file or a hub model")
    add("--steps", type=int, metavar="N", help="default: chosen from the number of images")
    add_device_argument(parser)
    add("--num-gpus", type=int, default=1, metavar="N", help="processes: one a GPU, or CPU processes")
    add("--dry-run", action="store_true", help="check the data and print the plan, and write nothing")
    add("--resume", action="store_true", help="go on with the plan and checkpoint in the output folder")
    add("opts", nargs="*", metavar="KEY VALUE", help="any config keys, which win over the plan")


def run(arguments: argparse.Namespace) -> None:
    from aqt.runtime.errors import InputError
    from aqt.runtime.logs import logging_to
    from aqt.workflow import Data, Labels, make_plan, plan_to_text, run_plan
    from aqt.workflow.plan import BASELINE, TRAIN

    if arguments.val_images and not arguments.val:
        raise InputError("--val-images needs --val, their labels.")
    sources = list(map(Labels, arguments.source, _image_folders(len(arguments.source), arguments.source_images)))
    val = Labels(arguments.val, arguments.val_images) if arguments.val else None
    with logging_to(None):
        plan = make_plan(
            Data(sources, arguments.target, val),
            arguments.output,
            model=arguments.model,
            method=arguments.method,
            weights=arguments.weights,
            steps=arguments.steps,
            device=arguments.device,
            processes=arguments.num_gpus,
            baseline=arguments.baseline,
            resume=arguments.resume,
            overrides=arguments.opts,
        )
    print(f"\n{plan_to_text(plan)}\n", flush=True)
    if arguments.dry_run:
        return
    outcome = run_plan(plan, resume=arguments.resume, launcher=launch_reporting)
    print()
    for stage, title in {BASELINE: "source only", TRAIN: "adapted"}.items():
        if stage in outcome.ap50:
            print(f"AP50, {title}: {outcome.ap50[stage]:.1f}")
    print(f"Model: {outcome.weights}")
    print(f"Report: {outcome.report}")


def _image_folders(source_count: int, given: list[tuple[int, str]]) -> list[str]:
    """A folder or "" for each source: in order if there is one for each, and else for the source that it follows."""
    from aqt.runtime.errors import InputError

    if len(given) == source_count:
        return [folder for _, folder in given]
    folders = [""] * source_count
    for sources_before, folder in given:
        if not sources_before or folders[sources_before - 1]:
            raise InputError(f"--source-images {folder} has no --source of its own. Put each right after its --source.")
        folders[sources_before - 1] = folder
    return folders
