"""What the commands that use a trained detector share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aqt.inference import Predictor


def add_weights_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, metavar="FILE", help="aqt's checkpoint, or transformers' DETR")


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="", help="cpu or cuda (default: a GPU if there is one)")


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_argument(parser)
    add_device_argument(parser)
    parser.add_argument("--precision", default="auto", choices=["auto", "float32", "bfloat16", "float16"])


def check_threshold(threshold: float | None) -> None:
    from aqt.runtime.errors import InputError

    if not 0 <= (threshold or 0) <= 1:
        raise InputError(f"--threshold is a score from 0 to 1, not {threshold}.")


def load_detector(arguments: argparse.Namespace) -> "Predictor":
    from aqt.inference import Predictor
    from aqt.runtime.hardware import keep_freed_memory

    keep_freed_memory()
    return Predictor(arguments.weights, device=arguments.device, precision=arguments.precision)
