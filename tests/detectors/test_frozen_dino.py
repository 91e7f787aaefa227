"""The detector on a frozen DINO: its backbone against transformers', its loss, and whole runs."""

import pytest
import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

import aqt
from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import model_settings
from aqt.detectors.backbones.dino import DinoBackbone
from aqt.engine import run_training
from aqt.meta_arch import StepTotals
from tests import tiny
from tests.detectors.tiny_dino import FAMILIES, save_backbone


def load_model(folder, more=None):
    settings = model_settings(read_checkpoint(folder), "") | {"MODEL.DETECTOR.NUM_CLASSES": 3, "MODEL.DEVICE": "cpu"}
    model = build_model(aqt.get_config("dino/source_only.yaml", tiny.pairs(settings | (more or {}))))
    aqt.load_weights(model, folder)
    return model


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    save_backbone(folder := tmp_path_factory.mktemp("backbone"))
    return folder


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each pass of a backbone."""
    counts, forward = [], DinoBackbone.forward
    monkeypatch.setattr(
        DinoBackbone, "forward", lambda self, images: counts.append(len(images)) or forward(self, images)
    )
    return counts


def train(scenes, backbone, output, settings=None, recipe="dino/plus.yaml", resume=False):
    data = {key: value for key, value in tiny.run_settings(scenes, output).items() if not key.startswith("MODEL.")}
    data |= {"MODEL.WEIGHTS": backbone, "MODEL.DEVICE": "cpu", "MODEL.DETECTOR.WIDTH": 16}
    data |= {"SOLVER.IMS_PER_BATCH": 2, "SOLVER.MAX_ITER": 9, "DATALOADER.DISTINCT_VIEWS": 6, "SOLVER.STEPS": []}
    data |= {"FEATURE_CACHE.DIR": output.parent / "cache"}
    return run_training(aqt.get_config(recipe, tiny.pairs(data | (settings or {}))), resume=resume, console=False)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("patches", [(3, 8), (5, 5)])
@torch.no_grad()
def test_the_backbone_computes_what_transformers_does(tmp_path, family, patches):
    peer = save_backbone(tmp_path, family)
    ours = load_model(tmp_path).detector.backbone
    images = torch.randn(2, 3, *(side * ours.settings.vit_patch for side in patches))
    states = peer(images, output_hidden_states=True).hidden_states
    norm = peer.norm if family.startswith("v3") else peer.layernorm
    expected = torch.cat([norm(states[block][:, -patches[0] * patches[1] :]) for block in (2, 3, 4)], dim=-1)
    torch.testing.assert_close(ours(images).flatten(2).transpose(1, 2), expected, atol=1e-4, rtol=1e-4)


def test_a_backbone_alone_is_no_detector(backbone):
    with pytest.raises(aqt.InputError, match="is a backbone, and no trained detector"):
        aqt.Predictor(backbone)


def test_the_head_learns_an_image_s_boxes(backbone):
    torch.manual_seed(0)
    model = load_model(backbone, {"MODEL.DETECTOR.WIDTH": 32})
    corners, classes = torch.tensor([[4.0, 6, 30, 40], [41, 20, 46, 26], [50, 5, 75, 22]]), torch.tensor([2, 0, 1])
    image = tiny.target_image((50, 80))["image"]
    sample = {"image": image, "instances": Instances((50, 80), gt_boxes=Boxes(corners), gt_classes=classes)}
    optimizer = torch.optim.AdamW(model.detector.head.parameters(), 3e-3)
    for step in range(400):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / 400)
        optimizer.zero_grad()
        sum(model([sample]).values()).backward()
        optimizer.step()
    found = model.eval()([{"image": image}])[0]["instances"]
    found = found[found.scores > 0.4]
    found = found[found.pred_boxes.tensor[:, 0].argsort()]
    assert found.pred_classes.equal(classes)
    torch.testing.assert_close(found.pred_boxes.tensor, corners, atol=1.5, rtol=0)


def test_passes_add_up_and_images_without_boxes_are_background(backbone):
    model = load_model(backbone)
    batch = [tiny.source_image(boxes) for boxes in (3, 0)]
    totals = StepTotals.from_batch(batch, model.device)
    first, empty = (model([sample], totals) for sample in batch)
    assert empty["loss_ce"] > 0 and empty["loss_giou"] == 0
    torch.testing.assert_close(model(batch), {name: first[name] + empty[name] for name in first})


def test_a_doubtful_box_is_neither_object_nor_background(backbone):
    model = load_model(backbone, {"MODEL.TEACHER.LABEL_WEIGHT": 1})
    model.detector.head.classifier.bias.data[:] = 0
    image, outputs = tiny.source_image(1), []
    image["instances"].doubtful = torch.tensor([True])
    model.detector.register_forward_hook(lambda _, __, result: outputs.append(result[0]))
    loss = model([{"image": image["image"], "is_target": True, "pseudo_labels": image["instances"]}])[
        "loss_pseudo_labels"
    ]
    for_logits, for_boxes = torch.autograd.grad(loss, outputs[0][:2])
    assert not for_boxes.any() and (for_logits >= 0).all()
    assert 0 < (for_logits[0, outputs[0].in_image()[0], 0] == 0).sum() <= 8


def test_a_crowd_region_is_not_background(backbone):
    model, image, outputs = load_model(backbone), tiny.source_image(0), []
    image["crowds"] = Instances((48, 64), gt_boxes=Boxes(torch.tensor([[0.0, 0, 14, 21], [45, 30, 46, 31]])))
    model.detector.register_forward_hook(lambda _, __, result: outputs.append(result[0]))
    (gradient,) = torch.autograd.grad(model([image])["loss_ce"], outputs[0].logits)
    ignored = outputs[0].centres[outputs[0].in_image() & (gradient[..., 0] == 0)]
    assert ignored.tolist() == [*([x, y] for y in (3.5, 10.5, 17.5) for x in (3.5, 10.5)), [45.5, 31.5]]


def test_the_backbone_sees_each_view_once_and_a_second_run_none(scenes, backbone, tmp_path, passes):
    train(scenes, backbone, tmp_path / "first")
    assert 5 < sum(passes) <= 6 + 5  # six distinct views, and the test images
    passes.clear()
    train(scenes, backbone, tmp_path / "second", {"SOLVER.MAX_ITER": 4})
    train(scenes, backbone, tmp_path / "other_seed", {"SEED": 1})
    train(scenes, backbone, tmp_path / "second", resume=True)
    assert passes == []
    train(scenes, backbone, tmp_path / "uncached", {"FEATURE_CACHE.GB": 0})
    for run in ("second", "uncached"):
        torch.testing.assert_close(
            tiny.saved(tmp_path / run)["model"], tiny.saved(tmp_path / "first")["model"], atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("other", ["weights", "precision"])
def test_other_weights_or_another_precision_do_not_share_features(scenes, backbone, tmp_path, passes, other):
    train(scenes, backbone, tmp_path / "first")
    first_passes = sum(passes)
    save_backbone(tmp_path / "other", seed=1)
    changes = {"weights": {"MODEL.WEIGHTS": tmp_path / "other"}}
    changes["precision"] = {"SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": "bfloat16"}
    train(scenes, backbone, tmp_path / "second", changes[other])
    assert sum(passes) == 2 * first_passes


def test_a_full_cache_loses_no_work(scenes, backbone, tmp_path):
    train(scenes, backbone, tmp_path / "run", {"FEATURE_CACHE.GB": 2e-5})
    assert tiny.saved(tmp_path / "run")["iteration"] == 8
    assert (tmp_path / "run/log.txt").read_text().count("FEATURE_CACHE.GB is used up") == 1


def test_the_queries_and_self_training_work_on_it(scenes, backbone, tmp_path):
    train(scenes, backbone, tmp_path / "run", tiny.PLUS | {"MODEL.ADAPTATION.POOLED_SIDE": 4}, "dino/aqt.yaml")
    assert {"loss_space", "loss_channel", "loss_pseudo_labels"} <= set(tiny.logged_losses(tmp_path / "run"))
