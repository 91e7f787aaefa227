"""A detector as one ONNX graph, from raw pixels to boxes.

Shapes: B images, N detections; (H, W) as given and (h, w) resized.
"""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnx.compose
import torch
from onnxscript import ir, opset18
from torch import Tensor, nn

from aqt.data.images.bit_depth import PIXEL_RULE
from aqt.inference.onnx_resize import OPSET, resize_graph
from aqt.inference.predictor import Predictor
from aqt.meta_arch import AdaptiveDetector
from aqt.meta_arch.partner import PARTNER_IMAGE

OUTPUTS = ["boxes", "scores", "classes"]
# Tracing takes a size of 1 for a constant, so no level may be that small. No stride divides these sides.
TRACED_SHAPE, PARTNER_SHAPE = (2, 3, 611, 853), (2, 3, 647, 907)


class _AfterResize(nn.Module):
    def __init__(self, model: AdaptiveDetector) -> None:
        super().__init__()
        self.model = model

    def forward(self, resized: Tensor, size: Tensor, for_partner: Tensor | None = None) -> tuple[Tensor, ...]:
        """uint8 [B, 3, h, w] and (H, W), to boxes [B, N, 4] in the frame of (H, W), scores and classes [B, N]."""
        corners, scores, classes = self.model.detect(resized, [] if for_partner is None else for_partner)
        return corners * size.flip(0).repeat(2).float(), scores, classes


def detector_graph(predictor: Predictor) -> onnx.ModelProto:
    """Build the predictor's graph, from `images` uint8 [B, H, W, 3] to `OUTPUTS`.

    Its metadata holds `class_names` and their `thresholds`, as JSON lists, and `pixel_rule`, which says how to scale
    images of more than 8 bits.
    """
    resize = resize_graph(predictor.mapper)
    inputs = [torch.zeros(TRACED_SHAPE, dtype=torch.uint8), torch.tensor(TRACED_SHAPE[2:])]
    shapes = [{0: "batch", 2: "rows", 3: "columns"}, None]
    links = [("resize/resized", "resized"), ("resize/size", "size")]
    if predictor.model.partner:
        inputs.append(torch.zeros(PARTNER_SHAPE, dtype=torch.uint8))
        shapes.append({0: "batch", 2: "partner_rows", 3: "partner_columns"})
        links.append((f"resize/{PARTNER_IMAGE}/resized", "for_partner"))
    with torch.no_grad(), _quietly():
        program = torch.onnx.export(
            _AfterResize(predictor.model).eval(),
            tuple(inputs),
            dynamic_shapes=tuple(shapes),
            output_names=OUTPUTS,
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.unbind.int: _unbind},
            verbose=False,
        )
    assert program is not None
    for node in ir.traversal.RecursiveGraphIterator(program.model.graph):
        node.metadata_props.clear()  # stack traces, with this machine's paths
    for output in program.model.graph.outputs:
        assert output.shape is not None
        output.shape = ir.Shape(["batch", "detections", *output.shape[2:]])

    graph = onnx.compose.merge_models(
        onnx.compose.add_prefix(resize, "resize/", rename_inputs=False),
        program.model_proto,
        io_map=links,
        name="aqt",
        doc_string="RGB images to boxes (x0, y0, x1, y1) in their pixels, scores and classes, best first.",
        producer_name="aqt",
    )
    thresholds = [predictor.thresholds[name] for name in predictor.class_names]
    lists = {"class_names": json.dumps(predictor.class_names), "thresholds": json.dumps(thresholds)}
    onnx.helper.set_model_props(graph, lists | {"pixel_rule": PIXEL_RULE})
    return graph


def _unbind(self: Any, dim: int = 0) -> list[Any]:
    """That of onnxscript 0.5 fails on an axis of length 1, as in a detector with one level. The names are ATen's."""
    indices: list[Any] = [opset18.Constant(value_int=index) for index in range(self.shape[dim])]
    return [opset18.Gather(self, index, axis=dim) for index in indices]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals. Whether its graph is right is checked afterwards."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
