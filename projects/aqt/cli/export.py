"""Write a checkpoint as one ONNX file, from raw pixels to boxes."""

import argparse

import aqt
from aqt.cli.options import add_weights_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt export`."""
    add_weights_option(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="a new file, such as model.onnx")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.export`, and print where the file is."""
    print("Exporting and checking. This takes a minute or more.", flush=True)
    path = aqt.export(**vars(arguments))
    print(f"Wrote {path}. In ONNX Runtime it gives PyTorch's detections.")
