import numpy as np
import pytest
from detectron2.config import instantiate
from detectron2.structures import BoxMode
from PIL import Image

import aqt
from aqt.config import to_lazy
from aqt.data.transforms.augmentation import Mapper, resize


@pytest.fixture(scope="module")
def loaders():
    return to_lazy(aqt.get_config("foggy/aqt.yaml")).dataloader


def record_with_a_white_box(folder, height, width, box):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    Image.fromarray(pixels).save(folder / "image.bmp")
    entry = {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": 1}
    return {"file_name": str(folder / "image.bmp"), "annotations": [entry, entry | {"iscrowd": 1}]}


def test_boxes_follow_their_pixels_through_the_paper_s_augmentation(loaders, tmp_path):
    mapper, record = (
        instantiate(loaders.train.mapper),
        record_with_a_white_box(tmp_path, 100, 200, [10, 20, 50, 70]),
    )
    np.random.seed(0)
    cropped, lost, flipped = 0, 0, 0
    for _ in range(60):
        sample = mapper(record)
        height, width = sample["image"].shape[1:]
        assert max(height, width) == 1333 or min(height, width) in range(480, 801, 32)
        cropped += abs(width / height - 2) > 0.01
        rows, columns = np.nonzero(sample["image"][0].numpy() > 127)
        if not len(sample["instances"]):
            lost += 1
            assert not len(rows)
        elif len(rows):
            (box,) = sample["instances"].gt_boxes.tensor.tolist()
            assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=2.5)
            flipped += box[0] > width / 2
    assert 20 <= cropped <= 40 and lost and 15 <= flipped <= 40


def test_a_thin_image_keeps_one_row_and_cannot_fill_the_memory():
    strip = np.zeros((1, 5000, 3), np.uint8)
    limited = Mapper(augmentations=[resize(short_sides=[800], max_long_side=1333)])
    assert limited.from_pixels(strip)["image"].shape == (3, 1, 1333)
    with pytest.raises(aqt.InputError, match="5000x1 would be resized to 4000000x800"):
        Mapper(augmentations=[resize(short_sides=[800])]).from_pixels(strip)


def test_cityscapes_is_tested_at_667_by_1333(loaders, tmp_path):
    sample = instantiate(loaders.test.mapper)(record_with_a_white_box(tmp_path, 1024, 2048, [0, 0, 5, 5]))
    assert (sample["image"].shape, sample["height"], sample["width"]) == ((3, 667, 1333), 1024, 2048)
