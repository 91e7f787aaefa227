"""Adapt a detector from labelled images to a folder of unlabelled ones."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .detector import add_device_argument
from .train import launch_reporting

if TYPE_CHECKING:
    from aqt.planning import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="LABELS", help="COCO, YOLO or Pascal VOC labels")
    add("--source-images", default="", metavar="DIR", help="where the layout does not show it")
    add("--target", required=True, metavar="DIR", help="unlabelled images like those that the detector will see")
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
    from aqt.engine import run_training
    from aqt.engine.output import check_unused
    from aqt.errors import InputError
    from aqt.logs import logging_to
    from aqt.planning import Data, make_plan

    if arguments.num_gpus < 1 or (arguments.steps is not None and arguments.steps < 1):
        raise InputError("--steps and --num-gpus must be 1 or more.")
    check_unused(arguments.output, arguments.resume)
    with logging_to(None):
        plan = make_plan(
            Data(arguments.source, arguments.target, arguments.source_images, arguments.val, arguments.val_images),
            arguments.output,
            model=arguments.model,
            method=arguments.method,
            weights=arguments.weights,
            steps=arguments.steps or 0,
            processes=arguments.num_gpus,
            baseline=arguments.baseline,
            overrides=[*(["MODEL.DEVICE", arguments.device] if arguments.device else []), *arguments.opts],
        )
    print(f"\n{(text := plan.to_text())}\n", flush=True)
    if arguments.dry_run:
        return
    plan.save(text)
    for cfg in plan.configs:
        training = partial(run_training, cfg, resume=arguments.resume)
        launch_reporting(training, cfg.MODEL.DEVICE, processes_per_machine=arguments.num_gpus)
    _conclude(plan, arguments.output)


def _conclude(plan: "Plan", output: Path) -> None:
    import json

    from aqt.report import write_report

    print()
    for title, cfg in {"source only": plan.baseline, "adapted": plan.adapted}.items():
        if cfg and cfg.DATASETS.TEST:
            results = json.loads(Path(cfg.OUTPUT_DIR, "results.json").read_bytes())
            print(f"AP50, {title}: {results['bbox']['AP50']:.1f}")
    print(f"Model: {output / 'model_final.pth'}", flush=True)
    print(f"Report: {write_report([output], output, plan.adapted.MODEL.DEVICE)}")
