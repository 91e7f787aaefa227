import math
from itertools import permutations

import pytest
import torch

from aqt.detectors import Targets
from aqt.detectors.deformable_detr import SetLoss
from aqt.detectors.set_prediction.matcher import match
from aqt.detectors.set_prediction.predictions import Predictions


def test_matching_is_optimal_and_ignores_padding():
    torch.manual_seed(0)
    cost, counts = torch.rand(2, 3, 4, 5), [4, 0, 2]
    (matches,) = match([cost], counts)
    for layer in range(2):
        for image, count in enumerate(counts):
            mine = (matches.layer == layer) & (matches.image == image)
            assert sorted(matches.target[mine].tolist()) == list(range(count))
            best = min(cost[layer, image, range(count), list(order)].sum() for order in permutations(range(5), count))
            assert cost[layer, image, matches.target[mine], matches.prediction[mine]].sum() == pytest.approx(best)


@pytest.mark.parametrize("iou_aware", [False, True])
def test_one_box_by_hand(iou_aware):
    loss = SetLoss(class_weight=2, l1_weight=5, giou_weight=2, focal_alpha=0.25, focal_gamma=2, iou_aware=iou_aware)
    logits = torch.tensor([[0.8], [0.1]]).logit()
    boxes = torch.tensor([[0.5, 0.5, 0.2, 0.4], [0.1, 0.1, 0.1, 0.1]])
    targets = Targets(torch.tensor([[0]]), torch.tensor([[[0.5, 0.5, 0.4, 0.4]]]), [1])  # IoU and GIoU are 0.5.
    losses = loss(Predictions(logits[None, None], boxes[None, None]), targets, box_count=4)

    quality = 0.8**0.25 * 0.5**0.75
    aware = -quality * math.log(0.8) - (1 - quality) * math.log(0.2)
    positive = aware if iou_aware else -0.25 * 0.2**2 * math.log(0.8)
    negative = -0.75 * 0.1**2 * math.log(0.9)
    expected = {"loss_ce": 2 * (positive + negative) / 4, "loss_bbox": 5 * 0.2 / 4, "loss_giou": 2 * 0.5 / 4}
    assert {name: value.item() for name, value in losses.items()} == pytest.approx(expected, rel=1e-5)
