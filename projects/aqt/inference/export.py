"""Writes a checkpoint as an ONNX file, and checks it against PyTorch."""

import os
from importlib.util import find_spec
from pathlib import Path

from aqt.inference.predictor import Predictor
from aqt.runtime.atomic import open_atomically
from aqt.runtime.destinations import check_absent
from aqt.runtime.errors import InputError

PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def export_onnx(weights: str | os.PathLike, output: Path) -> None:
    """Write the new file `output`, if ONNX Runtime gives PyTorch's detections with it."""
    missing = [package for package in PACKAGES if not find_spec(package)]
    if missing:
        raise InputError(f"Exporting needs more packages: pip install {' '.join(missing)}")
    from aqt.inference.onnx_check import check_graph
    from aqt.inference.onnx_graph import detector_graph

    check_absent(output)
    predictor = Predictor(weights, device="cpu", precision="float32")
    with open_atomically(output) as file:  # Opened first, so that a folder that cannot be written shows at once.
        graph = detector_graph(predictor).SerializeToString()
        check_graph(graph, predictor)
        file.write(graph)
        check_absent(output)  # Exporting takes long enough for one to appear.
