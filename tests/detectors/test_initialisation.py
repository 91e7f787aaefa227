"""The parity cases load weights, so they cannot check how a new model starts."""

import math
import subprocess
import sys

import pytest
import torch

from tests import tiny


@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_matrices_are_xavier_except_where_stated(variant):
    model = tiny.model(tiny.VARIANTS[variant])
    for name, weight in model.named_parameters():
        if weight.dim() == 1 or name.startswith("detector.backbone."):
            continue
        if name.endswith(("offsets.weight", "weights.weight", "box.layers.2.weight")) and variant != "detr":
            assert not weight.any(), name
        elif name.endswith(("embedding", "query_position")):
            assert weight.std().item() == pytest.approx(1, abs=0.15), name
        else:
            fan_in, fan_out = torch.nn.init._calculate_fan_in_and_fan_out(weight)
            keeps_default = "heads." in name or name == "detector.neck.weight"  # the latter is plain DETR's
            bound = fan_in**-0.5 if keeps_default else math.sqrt(6 / (fan_in + fan_out))
            assert (1 - 8 / weight.numel()) * 0.99 * bound < weight.abs().max() <= bound, name


def test_biases_that_start_at_zero():
    parts = ("neck.", "adapters.space.classifier.", "reference.", ".value.", ".output.", ".weights.")
    parameters = dict(tiny.model().named_parameters())
    for part in parts:
        biases = [value for name, value in parameters.items() if name.endswith("bias") and part in name]
        assert biases and not torch.cat(biases).any(), part


@pytest.mark.parametrize(("variant", "size_biases"), [("plain", [-2]), ("refinement", [-2, 0]), ("two_stage", [0, 0])])
def test_heads_start_as_copies(variant, size_biases):
    heads = tiny.model(tiny.VARIANTS[variant]).detector.heads
    assert [head.box.layers[2].bias.tolist() for head in heads] == [[0, 0, size, size] for size in size_biases]
    for head in heads:
        assert head.classifier.bias.sigmoid().tolist() == pytest.approx([0.01] * 3)
        assert head.classifier.weight.equal(heads[0].classifier.weight)
    assert len({head.classifier.weight.data_ptr() for head in heads}) == len(heads)


def test_each_head_looks_along_its_own_ray():
    offsets = tiny.model({"MODEL.DETECTOR.HEADS": 8}).detector.encoder[0].attention.offsets.bias.view(8, 4, 4, 2)
    compass = torch.tensor([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1.0]])
    for point in range(4):
        torch.testing.assert_close(offsets[:, :, point], compass[:, None].expand(8, 4, 2) * (point + 1))


def test_detectors_and_adapters_need_no_detectron2():
    code = "import sys; sys.modules['detectron2'] = None; import aqt.detectors, aqt.adaptation"
    subprocess.run([sys.executable, "-c", code], check=True)
