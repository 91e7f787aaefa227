"""Score a checkpoint on labelled images."""

import argparse

import aqt
from aqt.cli.memory import tune_allocator
from aqt.cli.options import add_predictor_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt evaluate`."""
    add_predictor_options(parser)
    parser.add_argument("--data", required=True, help="labels in any format that aqt reads, or a benchmark's name")
    parser.add_argument("--images", metavar="DIR", help="where the layout does not show it")
    parser.add_argument("--output", metavar="DIR", help="a new or empty folder for results.json")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.evaluate`, whose log ends with the table of scores."""
    tune_allocator()
    aqt.evaluate(**vars(arguments))
