"""Write a checkpoint as one ONNX file, from raw pixels to boxes."""

import argparse
from pathlib import Path

from .detector import add_weights_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_argument(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a new file, such as model.onnx")


def run(arguments: argparse.Namespace) -> None:
    from aqt.inference.export import export_onnx

    print("Exporting and checking. This takes a minute or more.", flush=True)
    export_onnx(arguments.weights, arguments.output)
    print(f"Wrote {arguments.output}. In ONNX Runtime it gives PyTorch's detections.")
