"""Adapt a detector from labelled images to a folder of unlabelled ones."""

import argparse
from typing import Any

import aqt
from aqt.cli.options import add_device_option
from aqt.runtime.errors import InputError
from aqt.workflow.arguments import METHODS, MODELS


class _SourceImages(argparse.Action):
    """Collects each --source-images, with the number of --source options that came before it."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, folder: Any, option: str | None = None) -> None:
        namespace.source_images = [*namespace.source_images, (len(namespace.source or []), folder)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt adapt`."""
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
    add("--val", metavar="LABELS", help="labelled target images. They are scored, and choose nothing")
    add("--val-images", metavar="DIR", help="the images of --val, where the layout does not show them")
    add("--output", required=True, metavar="DIR", help="a new or empty folder")
    add("--time", metavar="TIME", help="fit the plan to a budget, such as 90s, 5m or 2h")
    add(
        "--baseline",
        action=argparse.BooleanOptionalAction,
        help="also train on the source alone, to compare with (default: for --model dino, without --time)",
    )
    add("--model", choices=MODELS, help="default: dino, or the one that --weights hold")
    add("--method", choices=METHODS, help="aqt is the paper's (default: plus)")
    add("--weights", metavar="FILE", help="a detector or a ResNet to start from: a file or a hub model")
    add("--backbone", metavar="NAME", help="a DINOv2 or DINOv3, by hub name or folder. It implies --model dino")
    add("--fuse-with", metavar="FILE", help="a detector to fuse with, or none (default: the COCO DETR, for dino)")
    add("--steps", type=int, metavar="N", help="default: chosen from the number of images")
    add_device_option(parser)
    add("--num-gpus", type=int, default=1, metavar="N", help="processes: one for each GPU, or CPU processes")
    add("--dry-run", action="store_true", help="check the data and print the plan, and write nothing")
    add("--resume", action="store_true", help="go on with the plan and checkpoint in the output folder")
    add("overrides", nargs="*", metavar="KEY VALUE", help="any config keys, which win over the plan")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.adapt`, and print the scores and where the model and the report are."""
    arguments.source_images = _image_folders(len(arguments.source), arguments.source_images)
    result = aqt.adapt(**vars(arguments))
    if arguments.dry_run:
        return
    print()
    if result.baseline_scores:
        print(f"AP50, source only: {result.baseline_scores.ap50:.1f}")
    if result.scores:
        print(f"AP50, adapted: {result.scores.ap50:.1f}")
    if result.verdict:
        print(result.verdict.to_text())
    print(f"Model: {result.weights}")
    print(f"Report: {result.report}")


def _image_folders(source_count: int, given: list[tuple[int, str]]) -> list[str]:
    """A folder or "" for each source: in order if there is one for each, and else for the source that it follows."""
    if len(given) == source_count:
        return [folder for _, folder in given]
    folders = [""] * source_count
    for sources_before, folder in given:
        if not sources_before or folders[sources_before - 1]:
            raise InputError(f"--source-images {folder} has no --source of its own. Put each right after its --source.")
        folders[sources_before - 1] = folder
    return folders
