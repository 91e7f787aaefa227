import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from aqt.layers.boxes import iou_and_giou, logit, to_centre_and_size, to_corners


@pytest.fixture(params=range(5))
def boxes(request):
    """Two sets of (cx, cy, w, h), from specks to the whole image."""
    values = torch.rand(2, 40, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(request.param))
    return torch.cat((values[..., :2], 1e-3 ** values[..., 2:]), dim=-1)


def test_conversions_undo_each_other(boxes):
    assert_close(to_corners(boxes), box_convert(boxes, "cxcywh", "xyxy"))
    assert_close(to_centre_and_size(to_corners(boxes)), boxes)
    assert_close(logit(boxes[..., 2:]).sigmoid(), boxes[..., 2:], atol=1e-5, rtol=0)


def test_overlaps_agree_with_torchvision(boxes):
    iou, giou = iou_and_giou(boxes[0, :, None], boxes[1])
    assert_close(iou, box_iou(*to_corners(boxes)))
    assert_close(giou, generalized_box_iou(*to_corners(boxes)))
    assert iou.count_nonzero() and (giou <= iou + 1e-12).all() and (giou > -1).all()


def test_overlaps_ignore_order_place_and_scale(boxes):
    moved = boxes * boxes.new_tensor([3, 7, 3, 7]) + boxes.new_tensor([-2, 5, 0, 0])
    assert_close(iou_and_giou(moved[1], moved[0, :, None]), iou_and_giou(boxes[0, :, None], boxes[1]))
    assert_close(torch.stack(iou_and_giou(boxes, boxes)), boxes.new_ones(2, 2, 40))
