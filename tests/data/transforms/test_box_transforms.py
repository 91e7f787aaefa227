"""Random boxes through random flips, crops and resizes."""

import numpy as np
import pytest
from detectron2.data import transforms as T
from detectron2.structures import BoxMode

from aqt.data.transforms.augmentation import Mapper, resize


def random_boxes(random, width, height, count):
    xs, ys = ([np.sort(random.choice(side + 1, 2, replace=False)) for _ in range(count)] for side in (width, height))
    return np.array([[x[0], y[0], x[1], y[1]] for x, y in zip(xs, ys, strict=True)])


def annotations(boxes):
    return [{"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": n} for n, box in enumerate(boxes.tolist())]


@pytest.mark.parametrize("seed", range(4))
def test_flips_and_crops_keep_each_box_on_exactly_its_pixels(seed):
    random, lost = np.random.default_rng(seed), 0
    np.random.seed(seed)
    flips = [T.RandomFlip(), T.RandomFlip(horizontal=False, vertical=True)]
    mapper = Mapper(augmentations=[*flips, T.RandomCrop("absolute_range", (8, 40))])
    for _ in range(25):
        width, height = random.integers(16, 80, 2)
        boxes, pixels = random_boxes(random, width, height, 3), np.zeros((height, width, 3), np.uint8)
        for channel, (x1, y1, x2, y2) in enumerate(boxes):
            pixels[y1:y2, x1:x2, channel] = 255
        sample = mapper.from_pixels(pixels, annotations(boxes))
        visible = {n: np.nonzero(channel) for n, channel in enumerate(sample["image"].numpy()) if channel.any()}
        expected = {n: [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] for n, (ys, xs) in visible.items()}
        found = sample["instances"]
        assert dict(zip(found.gt_classes.tolist(), found.gt_boxes.tensor.tolist(), strict=True)) == expected
        lost += 3 - len(found)
    assert lost


@pytest.mark.parametrize("seed", range(4))
def test_resizing_keeps_each_box_s_share_of_the_image(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        short = int(random.integers(16, 40))
        width, height = random.permutation([short, round(short * 20 ** random.random())])
        side, longest = int(random.integers(16, 100)), int(random.integers(100, 300))
        boxes, mapper = random_boxes(random, width, height, 4), resize(short_sides=[side], max_long_side=longest)
        sample = Mapper(augmentations=[mapper]).from_pixels(np.zeros((height, width, 3), np.uint8), annotations(boxes))
        size = tuple(sample["image"].shape[1:])
        assert sample["instances"].image_size == size and (sample["height"], sample["width"]) == (height, width)
        assert max(size) == longest or (min(size) == side and max(size) < longest)
        shares = sample["instances"].gt_boxes.tensor.numpy() / (size[::-1] * 2)
        assert shares == pytest.approx(boxes / ((width, height) * 2), abs=1e-6)
