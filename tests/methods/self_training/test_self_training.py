import pytest
import torch
from detectron2.structures import Boxes, Instances

from aqt.detectors import Targets
from aqt.detectors.deformable_detr import SetLoss
from aqt.detectors.detr import SoftmaxSetLoss
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.meta_arch import StepTotals
from aqt.methods.self_training.ema import WeightAverage
from aqt.methods.self_training.thresholds import Thresholds, is_right
from tests import tiny


def boxes(places):
    return Boxes(torch.tensor([[10.0 * place, 0, 10 * place + 8, 8] for place in places]).view(-1, 4))


def found(scores, places=None):
    places = range(len(scores)) if places is None else places
    classes = torch.zeros(len(scores), dtype=torch.long)
    return Instances((8, 500), pred_boxes=boxes(places), scores=torch.tensor(scores), pred_classes=classes)


def labelled(places):
    return Instances((8, 500), gt_boxes=boxes(places), gt_classes=torch.zeros(len(places), dtype=torch.long))


def calibrated(target_scores):
    """A source image has four objects of class 0. Detections score 0.9 to 0.2, and the fourth and the last two err."""
    thresholds = Thresholds(2, precision=0.9, doubt_precision=0.7, max_labels=1.0)
    source = found([0.902, 0.802, 0.702, 0.502, 0.402, 0.302, 0.202])
    thresholds.add_source(thresholds.count_source([source] * 50, [labelled([0, 1, 2, 4])] * 50))
    thresholds.add_target(thresholds.count_target([found(target_scores)] * 50))
    return thresholds


def test_thresholds_follow_the_precision_on_the_source():
    sure, doubtful = calibrated([0.8, 0.1]).limits()
    assert sure.tolist() == pytest.approx([0.7, 1]) and doubtful.tolist() == pytest.approx([0.4, 0.3])


def test_scores_that_run_away_do_not_multiply_the_labels():
    scores = [0.992 - 0.01 * index for index in range(20)]
    thresholds = calibrated(scores)
    assert sum(score > thresholds.limits()[0][0] for score in scores) == 4
    assert thresholds.sure_rates()[1].tolist() == pytest.approx([20, 0])


def test_a_target_with_few_objects_gets_few_labels():
    assert calibrated([0.6, 0.3]).limits()[0][0] > 0.6


def test_a_duplicate_is_not_right():
    assert is_right(found([0.9, 0.8, 0.7], [1, 1, 5]), labelled([1])).tolist() == [1, 0, 0]


@pytest.mark.parametrize("softmax", [False, True])
def test_a_doubtful_box_is_neither_object_nor_background(softmax):
    weights = {"class_weight": 1, "l1_weight": 5, "giou_weight": 2}
    focal = {"focal_alpha": 0.25, "focal_gamma": 2, "iou_aware": True}
    loss = SoftmaxSetLoss(**weights, no_object_weight=0.1) if softmax else SetLoss(**weights, **focal)
    places = torch.tensor([[0.2, 0.2, 0.1, 0.1], [0.5, 0.5, 0.1, 0.1], [0.8, 0.8, 0.1, 0.1]])
    logits, predicted = torch.zeros(1, 1, 3, 2, requires_grad=True), (places + 0.01)[None, None].requires_grad_()
    targets = Targets(torch.zeros(1, 2, dtype=torch.long), places[None, :2], [2], torch.tensor([[False, True]]))
    sum(loss(Predictions(logits, predicted), targets, 2).values()).backward()
    assert logits.grad[0, 0, :, 0].sign().tolist() == [-1, 0, 1]
    assert predicted.grad[0, 0].abs().sum(1).sign().tolist() == [1, 0, 0]


def test_the_teacher_is_an_average_that_no_gradient_reaches():
    student = tiny.model({"MODEL.RESNETS.NORM": "BN"})
    teacher = WeightAverage(student, span=0.1)
    before = student.detector.level_embedding.detach().clone()
    student.detector.level_embedding.data += 1
    student.detector.backbone.res3[0].conv1.norm.running_mean += 1
    teacher.update(step=500, total_steps=1000)
    assert teacher.model.detector.backbone.res3[0].conv1.norm.running_mean.tolist() == pytest.approx([0.01] * 128)
    torch.testing.assert_close(teacher.model.detector.level_embedding, before + 0.01)
    assert not teacher.model.training and not any(parameter.requires_grad for parameter in teacher.model.parameters())
    assert student.adapters and not teacher.model.adapters


@pytest.mark.parametrize("variant", ["two_stage", "detr"])
def test_pseudo_labels_give_the_same_loss_in_one_pass_or_two(variant):
    model = tiny.model(tiny.VARIANTS[variant] | {"MODEL.TEACHER.LABEL_WEIGHT": 0.5}).train()
    source, other = tiny.source_image(), tiny.source_image(3)
    target = {"image": other["image"], "is_target": True, "pseudo_labels": other["instances"]}
    totals = StepTotals.from_batch([source, target], model.device)
    as_labelled = 0.5 * sum(model([other], totals, adapt=False).values())
    for batch in ([target], [target, source]):
        torch.testing.assert_close(model(batch, totals)["loss_pseudo_labels"], as_labelled)
