import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import box_iou, generalized_box_iou

from aqt.layers.blocks import CPU_ROWS, FeedForward, ResidualNorm
from aqt.layers.boxes import iou_and_giou, to_corners
from aqt.layers.grid import TokenGrid


def test_padding_is_the_pixel_mask_resized_by_nearest_neighbour():
    torch.manual_seed(0)
    for height, width in torch.randint(20, 400, (30, 2)).tolist():
        size = int(torch.randint(1, height, ())), int(torch.randint(1, width + 1, ()))
        pixels = torch.ones(1, 1, height, width)
        pixels[..., : size[0], : size[1]] = 0
        maps = [F.interpolate(pixels, (-(-height // stride), -(-width // stride))) for stride in (8, 16, 64)]
        expected = torch.cat([level.flatten(1) for level in maps], dim=1).bool()
        assert TokenGrid(maps, [size], (height, width)).padding.equal(expected)


def test_overlaps_agree_with_torchvision():
    torch.manual_seed(0)
    first, second = torch.rand(20, 4), torch.rand(30, 4)
    corners = to_corners(first), to_corners(second)
    torch.testing.assert_close(iou_and_giou(first[:, None], second), (box_iou(*corners), generalized_box_iou(*corners)))


def test_a_residual_s_dropout_rescales_what_it_keeps():
    torch.manual_seed(0)
    tokens, update = torch.randn(200, 50), torch.ones(200, 50, requires_grad=True)
    result = ResidualNorm(50, 0.2)(tokens, update)
    kept = torch.autograd.grad(result, update, torch.randn_like(result))[0] != 0
    assert kept.float().mean().item() == pytest.approx(0.8, abs=0.02)
    torch.testing.assert_close(result, F.layer_norm(tokens + kept / 0.8, (50,)))


def test_the_ffn_gives_the_same_in_pieces():
    torch.manual_seed(0)
    ffn, tokens = FeedForward(8, 16, 0), torch.randn(3, CPU_ROWS - 1, 8)
    torch.testing.assert_close(ffn(tokens), torch.stack([ffn(image) for image in tokens]))


def test_the_ffn_s_inner_dropout_keeps_the_mean():
    torch.manual_seed(0)
    ffn, tokens = FeedForward(8, 64, 0.3), torch.randn(1, 8).expand(20000, 8)
    ffn.norm.forward = lambda tokens, update: update
    noisy, exact = ffn(tokens), ffn.eval()(tokens)
    assert noisy.std(dim=0).min() > 0.05
    torch.testing.assert_close(noisy.mean(dim=0), exact[0], atol=0.01, rtol=0)
