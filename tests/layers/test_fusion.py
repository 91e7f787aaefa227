import pytest
import torch

from aqt.layers.detections import Detections
from aqt.layers.fusion import fuse
from aqt.layers.suppression import suppress_duplicates


def detections(*rows):
    table = torch.tensor([rows])
    return Detections(table[..., :4], table[..., 4], table[..., 5].long())


FIRST = detections(
    [0, 0, 0.4, 0.4, 0.8, 0], [0.5, 0.5, 0.9, 0.9, 0.6, 0], [0, 0, 0.4, 0.38, 0.1, 0], [0, 0, 0, 0, 0, 0]
)
SECOND = detections([0, 0, 0.4, 0.5, 0.4, 0], [0.5, 0.5, 0.9, 0.9, 0.9, 1], [0, 0, 0, 0, 0, 0])


def test_a_pair_becomes_one_box_and_a_lone_box_keeps_its_share():
    found = fuse(FIRST, SECOND, torch.tensor([0.25, 1.0]), torch.tensor([0.5, 0.5]))
    assert found.scores[0].tolist() == pytest.approx([0.9, 0.75 * 0.8 + 0.25 * 0.4, 0.75 * 0.6, 0.75 * 0.1])
    assert found.classes[0].tolist() == [1, 0, 0, 0]
    assert found.corners[0, 1].tolist() == pytest.approx([0, 0, 0.4, (2 * 0.4 + 0.5) / 3])
    assert found.corners[0, 3].equal(FIRST.corners[0, 2])  # A box pairs only once.


def test_shares_of_0_and_1_give_either_detector_s_own_boxes():
    first = fuse(FIRST, SECOND, torch.zeros(2), torch.zeros(2))
    torch.testing.assert_close([each[:, :3] for each in first], [each[:, :3] for each in FIRST])
    second = fuse(FIRST, SECOND, torch.ones(2), torch.ones(2))
    torch.testing.assert_close([each[:, :2] for each in second], [each[:, [1, 0]] for each in SECOND])


def test_mixed_precision_changes_no_box():
    def run():
        suppressed = suppress_duplicates(FIRST, 3, max_iou=0.5, voting_iou=0.7)
        return suppressed, fuse(FIRST, SECOND, torch.full((2,), 0.3), torch.full((2,), 0.3))

    with torch.autocast("cpu", torch.bfloat16):
        mixed = run()
    torch.testing.assert_close(mixed, run(), rtol=0, atol=0)
