import json

import huggingface_hub
import pytest
import torch
import transformers
from detectron2.modeling import build_model
from detectron2.structures import ImageList
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import aqt
from aqt.detectors import Targets
from aqt.detectors.detr import SoftmaxSetLoss
from aqt.detectors.set_prediction.predictions import Predictions
from tests import tiny

NAMES = ["N/A", "Person", "N/A", "car"]
SIZES = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
KINDS = {
    "detr": ("Detr", {}),
    "plain": ("DeformableDetr", {}),
    "refinement": ("DeformableDetr", {"with_box_refine": True}),
    "two_stage": ("DeformableDetr", {"with_box_refine": True, "two_stage": True, "two_stage_num_proposals": 7}),
}


def saved_peer(folder, kind, backbone="timm"):
    torch.manual_seed(0)
    family, settings = KINDS[kind]
    stages = [4] if kind == "detr" else [2, 3, 4]
    if backbone == "timm":
        resnet = transformers.TimmBackboneConfig(backbone="resnet18", use_pretrained_backbone=False, out_indices=stages)
    else:
        widths = [64, 128, 256, 512]
        resnet = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths, out_indices=stages)
    config = getattr(transformers, f"{family}Config")(
        backbone_config=resnet, num_queries=9, id2label=dict(enumerate(NAMES)), **SIZES, **settings
    )
    peer = getattr(transformers, f"{family}ForObjectDetection")(config).eval()
    for name, parameter in peer.named_parameters():  # Zeros and copies would hide a wrong name.
        if "backbone" not in name:
            parameter.data.add_(0.05 * torch.randn_like(parameter))
    peer.save_pretrained(folder)
    return peer


@torch.no_grad()
def assert_same_outputs(detector, peer, sizes):
    torch.manual_seed(1)
    images = ImageList.from_tensors([torch.randn(3, *size) for size in sizes])
    mask = ImageList.from_tensors([torch.ones(1, *size) for size in sizes]).tensor[:, 0].long()
    expected = peer(pixel_values=images.tensor, pixel_mask=mask)
    found = detector(images.tensor, images.image_sizes)[0]
    torch.testing.assert_close(found.logits[-1], expected.logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.boxes[-1], expected.pred_boxes, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "backbone"), [*((kind, "timm") for kind in KINDS), ("plain", "transformers")])
def test_a_saved_model_gives_the_same_outputs(tmp_path, kind, backbone):
    peer = saved_peer(tmp_path, kind, backbone)
    predictor = aqt.Predictor(tmp_path, device="cpu")
    assert predictor.class_names == NAMES
    assert_same_outputs(predictor.model.detector, peer, [(130, 171), (150, 97)])


def test_the_coco_detr_matches_transformers():
    try:  # Only the hub's own client may cause a skip, so that a fault in aqt fails the test.
        for name in ("model.safetensors", "config.json", "preprocessor_config.json"):
            if not isinstance(huggingface_hub.try_to_load_from_cache("facebook/detr-resnet-50", name), str):
                huggingface_hub.hf_hub_download("facebook/detr-resnet-50", name)
    except (LocalEntryNotFoundError, HfHubHTTPError):
        pytest.skip("needs facebook/detr-resnet-50 from the Hugging Face hub")
    predictor = aqt.Predictor("facebook/detr-resnet-50", device="cpu")
    resnet = transformers.TimmBackboneConfig(
        backbone="resnet50", use_pretrained_backbone=False, out_indices=[1, 2, 3, 4]
    )
    config = transformers.DetrConfig(backbone_config=resnet, num_labels=91)
    peer = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", config=config).eval()
    assert predictor.class_names[3] == "car"
    assert_same_outputs(predictor.model.detector, peer, [(200, 260), (170, 230)])


@pytest.mark.parametrize("kind", ["detr", "two_stage"])
def test_rows_of_classes_with_the_same_name_are_kept(tmp_path, kind):
    saved_peer(tmp_path, kind)
    original = aqt.Predictor(tmp_path, device="cpu").model.detector
    settings = {"WIDTH": 64, "HEADS": 8, "FFN_WIDTH": 48, "QUERIES": 9}
    settings = {f"MODEL.DETECTOR.{key}": value for key, value in settings.items()} | tiny.VARIANTS[kind]
    model = tiny.model(settings | {"MODEL.RESNETS.OUT_FEATURES": ["res3", "res4", "res5"]})
    model.class_names = ["Car", "tram", "person"]
    ours, theirs = (each.heads if kind == "detr" else each.heads[1] for each in (model.detector, original))
    untrained = ours.classifier.weight[1].clone()
    aqt.load_weights(model, tmp_path / "model.safetensors")
    assert ours.classifier.weight[[0, 2]].equal(theirs.classifier.weight[[3, 1]])
    assert ours.classifier.weight[1].equal(untrained)
    if kind == "detr":
        assert ours.classifier.bias[3] == theirs.classifier.bias[4]
    else:
        assert model.detector.queries.heads.classifier.weight[0].equal(original.queries.heads.classifier.weight[0])


def test_what_cannot_be_built_is_named(tmp_path):
    saved_peer(tmp_path, "detr")
    with pytest.raises(aqt.InputError, match=r"holds a DETR, but the recipe builds a DeformableDETR.*detr/aqt.yaml"):
        aqt.load_weights(build_model(aqt.get_config("small/aqt.yaml", ["MODEL.DEVICE", "cpu"])), tmp_path)
    file = tmp_path / "config.json"
    config = json.loads(file.read_text())
    for text, message in ((json.dumps(config | {"dilation": True}), "dilation True"), ("{", "damaged")):
        file.write_text(text)
        with pytest.raises(aqt.InputError, match=message):
            aqt.Predictor(tmp_path)
    file.unlink()
    with pytest.raises(aqt.InputError, match=r"needs its config\.json"):
        aqt.Predictor(tmp_path)


def test_the_softmax_loss_is_that_of_transformers():
    from transformers.loss.loss_for_object_detection import HungarianMatcher, ImageLoss

    torch.manual_seed(0)
    logits, boxes, counts = torch.randn(1, 2, 9, 4), torch.rand(1, 2, 9, 4) / 2 + 0.1, [3, 1]
    targets = Targets(torch.randint(0, 3, (2, 3)), torch.rand(2, 3, 4) / 2 + 0.1, counts)
    loss = SoftmaxSetLoss(class_weight=1, l1_weight=5, giou_weight=2, no_object_weight=0.1)
    found = loss(Predictions(logits, boxes), targets, sum(counts))
    labels = [{"class_labels": targets.classes[i, :n], "boxes": targets.boxes[i, :n]} for i, n in enumerate(counts)]
    peer = ImageLoss(HungarianMatcher(1, 5, 2), 3, 0.1, ["labels", "boxes"])
    expected = peer({"logits": logits[0], "pred_boxes": boxes[0]}, labels)
    for name, weight in {"loss_ce": 1, "loss_bbox": 5, "loss_giou": 2}.items():
        torch.testing.assert_close(found[name], weight * expected[name])
