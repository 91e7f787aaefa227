"""The options that several subcommands share."""

import argparse

from aqt.workflow.arguments import PRECISIONS


def add_weights_option(parser: argparse.ArgumentParser) -> None:
    """Add `--weights`, for one trained detector."""
    parser.add_argument("--weights", required=True, metavar="FILE", help="aqt's checkpoint, or transformers' DETR")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """Add `--device`."""
    parser.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")


def add_predictor_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `aqt.Predictor`: `--weights`, `--device` and `--precision`."""
    add_weights_option(parser)
    add_device_option(parser)
    parser.add_argument("--precision", default="auto", choices=PRECISIONS)
