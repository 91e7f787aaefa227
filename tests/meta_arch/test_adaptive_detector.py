import pytest
import torch
from detectron2.engine import SimpleTrainer

import aqt
from tests import tiny


@pytest.mark.parametrize("alignment", tiny.ALIGNMENTS)
def test_each_alignment_works_alone_and_changes_no_prediction(alignment):
    plain, adapting = tiny.model(tiny.only()), tiny.model(tiny.only(alignment))
    batch = [tiny.source_image(), tiny.target_image((40, 70))]
    losses = adapting(batch)
    assert losses.pop(f"loss_{alignment}") > 0
    torch.testing.assert_close(losses, plain(batch))


def test_a_batch_may_hold_one_domain():
    model, domain_losses = tiny.model(), {f"loss_{name}" for name in tiny.ALIGNMENTS}
    assert set(model([tiny.target_image()])) == domain_losses
    assert set(model([tiny.source_image()])) > domain_losses


@pytest.mark.parametrize("variant", tiny.VARIANTS)
@pytest.mark.parametrize(("boxes", "size"), [(0, (48, 64)), (25, (48, 64)), (1, (16, 16)), (2, (16, 320))])
def test_unusual_batches_train_every_parameter(variant, boxes, size):
    model = tiny.model(tiny.VARIANTS[variant] | {"MODEL.DETECTOR.DROPOUT": 0.1})
    sum(model([tiny.source_image(boxes, size)]).values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_class_ids_out_of_range_are_refused():
    sample = tiny.source_image()
    sample["instances"].gt_classes[0] = 3
    with pytest.raises(aqt.InputError, match="0 to 2"):
        tiny.model()([sample])


def test_adapters_follow_the_detector_s_dropout_in_training_only():
    model = tiny.model({"MODEL.DETECTOR.DROPOUT": 0.3})
    model.detector.eval()
    batch = [tiny.target_image()]
    first, second = model(batch), model(batch)
    assert [name for name in first if first[name] == second[name]] == ["loss_backbone"]
    assert model.eval()(batch)[0]["instances"].scores.equal(model(batch)[0]["instances"].scores)


def test_another_detectron2_backbone():
    fpn = {"MODEL.BACKBONE.NAME": "build_resnet_fpn_backbone", "MODEL.FPN.IN_FEATURES": ["res4", "res5"]}
    fpn["MODEL.RESNETS.OUT_FEATURES"] = ["res4", "res5"]
    model = tiny.model(fpn | {"MODEL.FPN.OUT_CHANNELS": 32})
    assert model.detector.backbone_outputs == ["p4", "p5", "p6"]
    assert len(model.eval()([tiny.target_image((45, 61))])[0]["instances"]) == 30


def test_it_learns_in_detectron2_s_own_trainer():
    model = tiny.model()
    batch = [tiny.source_image(), tiny.target_image()]
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
    trainer = SimpleTrainer(model, [batch] * 20, optimizer)
    trainer.train(0, 20)
    losses = [value for value, _ in trainer.storage.history("total_loss").values()]
    assert losses[-1] < 0.7 * losses[0]


def test_the_default_threshold_follows_the_detector():
    deformable, detr = (tiny.model(tiny.VARIANTS[variant]) for variant in ("plain", "detr"))
    deformable.class_names = detr.class_names = ["a", "b"]
    detr.chosen_thresholds = {"b": 0.6}
    assert (deformable.thresholds, detr.thresholds) == ({"a": 0.4, "b": 0.4}, {"a": 0.8, "b": 0.6})
