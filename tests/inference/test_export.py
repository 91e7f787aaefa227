"""An export takes many seconds however small its model is, so each variant is exported once."""

import json
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from detectron2.structures import Boxes, Instances
from onnx import numpy_helper

import aqt
from aqt.cli import main
from aqt.config import to_lazy
from aqt.config.description import describe_model
from aqt.config.lazy import build
from aqt.data.images.bit_depth import PIXEL_RULE
from aqt.data.transforms.augmentation import Mapper, ResizeByEdges, ResizeExactly, ResizeToFit, resize
from aqt.inference import onnx_graph
from aqt.inference.onnx_check import check_graph, compare_detections, difference, open_session, random_images
from aqt.inference.onnx_resize import resize_graph
from tests import tiny

CLASS_NAMES = ["car", "Fußgänger", "bus"]
SMALLEST = {
    "MODEL.RESNETS.OUT_FEATURES": ["res2"],
    "MODEL.DETECTOR.LEVELS": 1,
    "MODEL.DETECTOR.ENCODER_LAYERS": 1,
    "MODEL.DETECTOR.DECODER_LAYERS": 1,
    "MODEL.DETECTOR.QUERIES": 40,
    "MODEL.DETECTOR.NUM_CLASSES": 3,
    "INPUT.MIN_SIZE_TEST": 48,
    "INPUT.MAX_SIZE_TEST": 80,
}
# Refinement shows only from the second layer on, and anchors differ by level.
EXTRAS = {"refinement": {"MODEL.DETECTOR.DECODER_LAYERS": 2}, "two_stage": {"MODEL.DETECTOR.LEVELS": 2}}


def export(weights, output):
    main(["export", "--weights", str(weights), "--output", str(output)])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Maps a variant to a folder with model.pth and model.onnx."""

    @cache
    def folder_of(variant):
        settings = tiny.MODEL | SMALLEST | tiny.VARIANTS[variant] | EXTRAS.get(variant, {})
        tree = to_lazy(aqt.get_config("foggy/source_only.yaml", tiny.pairs(settings)))
        tree.model.class_names = CLASS_NAMES
        torch.manual_seed(0)
        model = build(tree.model)
        for parameter in model.parameters():  # Many start at zero, which would hide their inputs.
            parameter.data += 0.05 * torch.randn_like(parameter)
        folder = tmp_path_factory.mktemp(variant)
        torch.save({"aqt_format": 1, "model": model.state_dict(), **describe_model(tree)}, folder / "model.pth")
        export(folder / "model.pth", folder / "model.onnx")
        return folder

    return folder_of


def predictor_in(folder):
    return aqt.Predictor(folder / "model.pth", device="cpu", precision="float32")


@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_one_file_serves_any_batch_and_size(exported, variant):
    folder, random = exported(variant), np.random.default_rng(1)
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "model.pth"]
    graph, predictor = (folder / "model.onnx").read_bytes(), predictor_in(folder)
    onnx.checker.check_model(graph, full_check=True)
    assert aqt.__path__[0].encode() not in graph
    session = open_session(graph)
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == CLASS_NAMES
    assert session.get_modelmeta().custom_metadata_map["pixel_rule"] == PIXEL_RULE
    assert session.get_inputs()[0].shape == ["batch", "height", "width", 3]
    assert [output.name for output in session.get_outputs()] == ["boxes", "scores", "classes"]
    for shape in [(1, 90, 160), (5, 201, 77), (2, 1, 1), (2, 20, 900), (1, 700, 9)]:
        assert difference(session, predictor, random_images(shape, random)) == "", shape
    # This size is not resized, so nothing stands between the two.
    images = random_images((2, 48, 64), random)
    for found in zip(predictor(list(images)), *session.run(None, {"images": images}), strict=True):
        assert compare_detections(*found) == ""


def test_two_stage_with_fewer_tokens_than_queries(exported):
    session = open_session((exported("two_stage") / "model.onnx").read_bytes())
    # At 2x80, the levels have 20 and 10 tokens.
    scores = session.run(["scores"], {"images": np.zeros((1, 20, 900, 3), np.uint8)})[0]
    assert scores.shape == (1, 30 * len(CLASS_NAMES))


def nodes(graph, kind):
    return [node for node in graph.graph.node if node.op_type == kind]


def set_attribute(node, name, value):
    next(attribute for attribute in node.attribute if attribute.name == name).i = value


def shift_a_weight(graph):
    weight = next(tensor for tensor in graph.graph.initializer if tensor.name.endswith("box.layers.2.bias"))
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) + 0.05, weight.name))


def resize_otherwise(graph):
    (short_side,) = (node for node in nodes(graph, "Constant") if node.output == ["resize/short"])
    short_side.attribute[0].t.CopyFrom(numpy_helper.from_array(np.array(49.0)))


@pytest.mark.parametrize(
    "damage",
    [
        shift_a_weight,
        resize_otherwise,
        lambda graph: set_attribute(nodes(graph, "GridSample")[-1], "align_corners", 1),
        lambda graph: set_attribute(nodes(graph, "TopK")[-1], "largest", 0),
    ],
)
def test_a_wrong_graph_leaves_no_file(exported, tmp_path, monkeypatch, damage):
    graph = onnx.load(exported("plain") / "model.onnx")
    damage(graph)
    monkeypatch.setattr(onnx_graph, "detector_graph", lambda _: graph)
    with pytest.raises(SystemExit, match="differs from PyTorch"):
        export(exported("plain") / "model.pth", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_graph_fixed_to_the_traced_batch_fails_the_check(exported):
    graph = onnx.load(exported("plain") / "model.onnx")
    graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = onnx_graph.TRACED_SHAPE[0]
    with pytest.raises(aqt.InputError, match="ONNX Runtime cannot run"):
        check_graph(graph.SerializeToString(), predictor_in(exported("plain")))


def test_the_check_stays_small_with_no_limit_on_the_long_side(exported, monkeypatch):
    predictor, sizes = predictor_in(exported("plain")), []
    predictor.mapper = Mapper(augmentations=[resize(short_sides=[48])])

    def note_size(session, predictor, images):
        sizes.append(predictor.prepare(images[0])["image"].shape[1:])

    monkeypatch.setattr("aqt.inference.onnx_check.difference", note_size)
    check_graph((exported("plain") / "model.onnx").read_bytes(), predictor)
    assert 48 < max(map(max, sizes)) < 6 * 48


def test_only_ties_may_change_places():
    boxes, scores = torch.arange(16.0).view(4, 4), torch.tensor([0.9, 0.5, 0.5, 0.1])
    expected = Instances((20, 20), pred_boxes=Boxes(boxes), scores=scores, pred_classes=torch.zeros(4, dtype=int))

    def compare(order, classes=(0, 0, 0, 0)):
        return compare_detections(expected, boxes[order].numpy(), scores.numpy(), np.array(classes))

    assert compare([0, 2, 1, 3]) == compare([0, 1, 2, 0]) == ""
    assert compare([1, 0, 2, 3]) == compare([0, 1, 1, 3]) == "the boxes or classes"
    assert compare([0, 1, 2, 3], classes=[0, 1, 0, 0]) == "the boxes or classes"


@pytest.mark.parametrize(
    "step",
    [
        resize(short_sides=[48], max_long_side=80),
        resize(short_sides=[33]),
        resize(short_sides=[0]),
        ResizeByEdges(short_side=48, max_size=81),
        ResizeByEdges(short_side=33),
        ResizeToFit(height=49, width=70),
        ResizeExactly(height=49, width=70),
    ],
)
def test_the_resize_is_pillow_s(step):
    mapper = Mapper(augmentations=[step])
    session, random = open_session(resize_graph(mapper).SerializeToString()), np.random.default_rng(0)
    for size in [(96, 97), (64, 160), (1, 199), (199, 1), *random.integers(3, 200, (100, 2))]:
        image = random.integers(0, 256, (*size, 3), dtype=np.uint8)
        ((resized,),) = session.run(["resized"], {"images": image[None]})
        np.testing.assert_array_equal(resized, mapper.from_pixels(image)["image"])


def test_a_random_resize_is_refused():
    with pytest.raises(aqt.InputError, match="fixed short side"):
        resize_graph(Mapper(augmentations=[resize(short_sides=[48, 64])]))


def test_another_filter_is_refused():
    with pytest.raises(aqt.InputError, match="is bicubic"):
        resize_graph(Mapper(augmentations=[ResizeByEdges(short_side=48, interp=3)]))


def test_the_documented_rule_gives_an_export_the_predictor_s_boxes(exported):
    page, documented = (Path(__file__).parents[2] / "docs/images.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], documented)
    thermal = 7400 + 3 * random_images((1, 90, 160), np.random.default_rng(0))[0, ..., 0].astype(np.uint16)
    session = open_session((exported("plain") / "model.onnx").read_bytes())
    outputs = session.run(None, {"images": documented["to_rgb"](thermal)[None]})
    assert compare_detections(predictor_in(exported("plain"))(thermal), *(output[0] for output in outputs)) == ""


def test_no_file_is_overwritten(exported, tmp_path, monkeypatch):
    folder, output = exported("plain"), tmp_path / "model.onnx"

    def while_another_writes(_):
        output.write_text("theirs")
        return onnx.load(folder / "model.onnx")

    monkeypatch.setattr(onnx_graph, "detector_graph", while_another_writes)
    for weights in (folder / "model.pth", "never read"):
        with pytest.raises(SystemExit, match="exists already"):
            export(weights, output)
        assert output.read_text() == "theirs" and list(tmp_path.iterdir()) == [output]


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(SystemExit, match=r"pip install onnxscript$"):
        export("model.pth", tmp_path / "model.onnx")
