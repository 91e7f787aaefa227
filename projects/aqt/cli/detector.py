"""What the commands that use a trained detector share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aqt.inference import Predictor


def add_weights_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, metavar="FILE", help="a checkpoint that aqt saved")


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_argument(parser)
    parser.add_argument("--device", default="", help="cpu or cuda (default: a GPU if there is one)")
    parser.add_argument("--precision", default="auto", choices=["auto", "float32", "bfloat16", "float16"])


def load_detector(arguments: argparse.Namespace) -> "Predictor":
    from aqt.hardware import keep_freed_memory
    from aqt.inference import Predictor

    keep_freed_memory()
    return Predictor(arguments.weights, device=arguments.device, precision=arguments.precision)
