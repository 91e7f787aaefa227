"""Detect objects in a folder of images, one image or a video."""

import argparse
from pathlib import Path

from .detector import add_detector_arguments, check_threshold, load_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_detector_arguments(parser)
    parser.add_argument("--images", type=Path, required=True, metavar="PATH")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--threshold", type=float, help="the lowest score kept (default: 0.4, or 0.8 for DETR)")
    parser.add_argument("--no-draw", action="store_true", help="write predictions.json alone")


def run(arguments: argparse.Namespace) -> None:
    from aqt.data.images.drawn_folders import PREDICTIONS, drawing_into
    from aqt.inference.sources import open_source, skipped_images_note
    from aqt.runtime.destinations import check_empty
    from aqt.runtime.errors import InputError
    from aqt.runtime.signals import Interrupted, noting_stop_signals
    from aqt.visualization.predictions import write_predictions

    check_threshold(arguments.threshold)
    check_empty(arguments.output)
    if note := skipped_images_note(arguments.images):
        print(note)
    with noting_stop_signals() as signals:
        source, predictor = open_source(arguments.images), load_detector(arguments)
        threshold = predictor.model.threshold(arguments.threshold)
        with drawing_into(arguments.output):
            written = write_predictions(
                predictor, source, arguments.output, threshold, not arguments.no_draw, lambda: bool(signals)
            )
    print(f"Wrote {written.boxes} boxes to {arguments.output / PREDICTIONS}")
    stop = [f"interrupted after {written.images} of {source.count} images"] if written.stopped else []
    message = "\n  ".join(["The output is incomplete:", *stop, *source.problems])
    if written.stopped:
        raise Interrupted(message, signals[0])
    if source.problems:
        raise InputError(message)
