import pytest
import torch
from torchvision.ops import batched_nms

from aqt.layers.detections import Detections
from aqt.layers.suppression import suppress_duplicates


@pytest.mark.parametrize("seed", range(5))
def test_it_keeps_what_greedy_suppression_keeps(seed):
    torch.manual_seed(seed)
    low = 0.6 * torch.rand(300, 2)
    corners = torch.cat((low, low + 0.1 + 0.3 * torch.rand(300, 2)), dim=1)
    scores, classes = (0.01 + 0.99 * torch.rand(300)).sort(descending=True).values, torch.randint(2, (300,))
    kept = batched_nms(corners, scores, classes, 0.5)
    found = suppress_duplicates(Detections(corners[None], scores[None], classes[None]), 300, max_iou=0.5, voting_iou=1)
    torch.testing.assert_close(found.corners[0, : len(kept)], corners[kept])
    assert found.scores[0, : len(kept)].equal(scores[kept]) and found.scores[0, len(kept)] <= 1e-3


def test_close_boxes_of_one_class_vote_and_empty_ones_stay_finite():
    corners = torch.tensor([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0, 0, 0.5, 0.6], [1, 1, 1, 1]]])
    candidates = Detections(corners, torch.tensor([[0.6, 0.5, 0.2, 0]]), torch.tensor([[0, 1, 0, 0]]))
    found = suppress_duplicates(candidates, 4, max_iou=0.5, voting_iou=0.7)
    torch.testing.assert_close(found.corners[0, [0, 1, 3], 3], torch.tensor([0.525, 0.45, 1]))
