"""`aqt.export`: writes a checkpoint as one ONNX file."""

from pathlib import Path

from aqt.inference.export import export_onnx
from aqt.workflow.arguments import AnyPath, checked_path, path_text
from aqt.workflow.public import public_function


@public_function
def export(weights: AnyPath, *, output: AnyPath) -> Path:
    """Write a detector as an ONNX graph from raw pixels to boxes, and return the file's path.

    The file is written only if ONNX Runtime gives PyTorch's detections with it. This takes a minute or more.

    Args:
        weights: a checkpoint that aqt saved, or transformers' DETR or Deformable DETR.
        output: a new file, such as "model.onnx".
    """
    path = checked_path(output, "--output")
    export_onnx(path_text(weights, "--weights"), path)
    return path
