"""The packaged recipes compute what the authors' release computes."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yacs.config
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

import aqt
from aqt.checkpoint.layouts import from_release
from aqt.layers.boxes import to_corners
from tests import tiny
from tests.parity import cases

RECIPES = {
    "foggy": "foggy/aqt.yaml",
    "sim10k": "sim10k/aqt.yaml",
    "two_stage": "foggy/ablation/two_stage.yaml",
}


def our_name(loss):
    return loss.removesuffix("_query")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=tiny.needs_gpu)])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@pytest.fixture(scope="module", params=RECIPES)
def parity(request, device, tmp_path_factory):
    case = json.loads((Path(__file__).parent / f"{request.param}.json").read_text())
    weights = cases.state_dict(case)
    file = tmp_path_factory.mktemp("parity") / "checkpoint.pth"
    # The release saves its yacs config beside the weights.
    torch.save({"model": weights, "epoch": 49, "cfg": yacs.config.CfgNode({"TRAIN": {"LR": 2e-4}})}, file)
    overrides = [
        "MODEL.DEVICE",
        device,
        "MODEL.DETECTOR.DROPOUT",
        0,
        "MODEL.DETECTOR.NUM_CLASSES",
        case["num_logits"],
    ]
    model = build_model(aqt.get_config(RECIPES[request.param], overrides))
    aqt.load_weights(model, file)
    file.unlink()
    original_keys = {id(weights[key]): key for key in case["weights"]}
    ours = {original_keys[id(tensor)]: key for key, tensor in from_release(weights).items()}
    return SimpleNamespace(case=case, expected=case["expected"], model=model, ours=ours)


def training_batch(case):
    batch = []
    for name in ("target0", "source0", "target1", "source1"):
        entry = case["images"][name]
        if name.startswith("target"):
            batch.append({"image": cases.image(case, name), "is_target": True})
            continue
        boxes = Boxes(torch.tensor(entry["boxes_xyxy"]))
        instances = Instances(entry["size"], gt_boxes=boxes, gt_classes=torch.tensor(entry["logit_index"]).long())
        batch.append({"image": cases.image(case, name), "instances": instances})
    return batch


@torch.no_grad()
def test_outputs_and_detections(parity):
    model, image = parity.model.eval(), cases.image(parity.case, "test")
    logits, boxes = (torch.tensor(parity.expected[key]) for key in ("test_logits", "test_boxes_cxcywh"))

    predictions, _ = model.detector(
        ((image.to(model.device) - model.pixel_mean) / model.pixel_std)[None], [image.shape[1:]]
    )
    torch.testing.assert_close(predictions.logits[-1, 0].cpu(), logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(predictions.boxes[-1, 0].cpu(), boxes, atol=1e-4, rtol=0)

    found = model([{"image": image, "height": 300, "width": 500}])[0]["instances"].to("cpu")
    scores, pairs = logits.sigmoid().flatten().topk(100)
    corners = to_corners(boxes[pairs // logits.shape[1]]).clamp(0, 1) * torch.tensor([500, 300, 500, 300])
    torch.testing.assert_close(found.scores, scores, atol=1e-4, rtol=0)
    distances = (found.pred_boxes.tensor[:, None] - corners).abs().amax(-1)
    same_class = found.pred_classes[:, None] == pairs % logits.shape[1]
    assert ((distances < 0.05) & same_class).any(dim=1).all()


def test_each_loss_and_its_gradients(parity):
    model = parity.model.train()
    losses = model(training_batch(parity.case))
    expected_losses = {our_name(name): value for name, value in parity.expected["weighted_losses"].items()}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected_losses, rel=1e-4)

    # Each alone: in the sum, the detection loss would hide a reversal with the wrong sign.
    domain_losses = {f"loss_{name}" for name in model.adapters}
    losses["detection"] = sum(loss for name, loss in losses.items() if name not in domain_losses)
    parameters = dict(model.named_parameters())
    for name, expected in parity.expected["gradients"].items():
        model.zero_grad()
        losses[our_name(name)].backward(retain_graph=True)
        for key, (norm, projection) in expected.items():
            gradient = parameters[parity.ours[key]].grad.double().cpu()
            assert gradient.norm().item() == pytest.approx(norm, rel=5e-3), (name, key)
            ours = (gradient * cases.probe(parity.case, key)).sum().item()
            assert ours == pytest.approx(projection, abs=5e-2 * norm), (name, key)
        listed = {parity.ours[key] for key in expected}
        negligible = 1e-3 * max(norm for norm, _ in expected.values())
        for key, parameter in parameters.items():
            assert key in listed or parameter.grad is None or parameter.grad.norm() < negligible, (name, key)
