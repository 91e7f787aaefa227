import pytest
import torch

from aqt.data.transforms.restyling import match_histogram, match_lighting
from aqt.data.transforms.views import StrongViews
from tests import tiny


def test_a_matched_histogram_has_the_style_s_quantiles():
    torch.manual_seed(0)
    image, style = torch.randint(256, (3, 60, 80)).float(), (torch.rand(3, 50, 50) ** 3 * 200).round()
    shares = torch.linspace(0.1, 0.9, 9)
    matched = match_histogram(image, style).flatten(1).quantile(shares, dim=1)
    torch.testing.assert_close(matched, style.flatten(1).quantile(shares, dim=1), atol=3, rtol=0)


def test_lighting_is_taken_region_by_region_and_detail_stays():
    torch.manual_seed(0)
    image, style = 128 + 20 * torch.randn(3, 64, 64), 40 + 5 * torch.randn(3, 96, 96)
    style[:, 48:] += 160
    relit = match_lighting(image, style, cells=4)
    assert [relit[:, :8].mean(), relit[:, -8:].mean()] == pytest.approx([40, 200], abs=2)
    assert relit[:, :8].std() == pytest.approx(5, abs=1.5)
    assert torch.corrcoef(torch.stack((relit[:, :8].flatten(), image[:, :8].flatten())))[0, 1] > 0.95


def test_views_are_seeded_copies_that_keep_boxes_and_size():
    source, target = [tiny.source_image(size=(180, 90))], [tiny.target_image((180, 180))]
    before = [sample["image"].clone() for sample in source + target]
    views = StrongViews(restyle=1, colour=0, mask=0.3)
    ([first], [masked]), ([again], _), ([other], _) = (views(source, target, [[seed]]) for seed in (0, 0, 1))
    assert first["image"].equal(again["image"]) and not first["image"].equal(other["image"])
    assert first["instances"] is source[0]["instances"] and first["image"].shape == (3, 180, 90)
    assert (masked["image"] != before[1]).float().mean() == pytest.approx(0.3, abs=0.08)
    assert all(sample["image"].equal(image) for sample, image in zip(source + target, before, strict=True))
