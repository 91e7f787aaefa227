"""Detect objects in a folder of images, one image or a video."""

import argparse

import aqt
from aqt.cli.memory import tune_allocator
from aqt.cli.options import add_predictor_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt predict`."""
    add_predictor_options(parser)
    parser.add_argument("--images", required=True, metavar="PATH", help="a folder, one image or a video")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--threshold", type=float, help="the lowest score kept (default: the model's own for each class)"
    )
    parser.add_argument("--no-draw", action="store_true", help="write predictions.json alone")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.predict`, and print how many boxes it wrote."""
    tune_allocator()
    result = aqt.predict(**vars(arguments))
    print(f"Wrote {result.boxes} boxes to {result.predictions}")
