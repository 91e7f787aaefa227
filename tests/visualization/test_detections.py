import tracemalloc

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.visualizer import Visualizer
from matplotlib import colormaps

from aqt.visualization.detections import draw_boxes


def test_pictures_equal_the_visualizer_s_and_keep_nothing_of_earlier_ones():
    random = np.random.default_rng(0)
    cases = [((60, 90), 3), ((60, 90), 1), ((60, 90), 0), ((131, 47), 2), ((1000, 1500), 2)]
    pictures, expected = [], []
    for size, count in cases:
        image = random.integers(0, 256, (*size, 3), dtype=np.uint8)
        boxes = np.sort(random.uniform(-10, 100, (count, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)
        found = Instances(size, pred_boxes=Boxes(torch.from_numpy(boxes)), pred_classes=torch.arange(count))
        pictures.append(draw_boxes(image, found, "abc"))
        style = {"labels": list("abc"[:count]), "assigned_colors": colormaps["tab10"].colors[:count]}
        expected.append(Visualizer(image).overlay_instances(boxes=boxes, **style).get_image())
    for picture, pixels in zip(pictures, expected, strict=True):
        np.testing.assert_array_equal(picture, pixels)


def test_drawing_makes_no_array_of_the_image_s_size():
    image = np.zeros((3000, 4000, 3), np.uint8)
    found = Instances((3000, 4000), pred_boxes=Boxes(torch.tensor([[9, 9, 900, 900]])), pred_classes=torch.arange(1))
    tracemalloc.start()
    try:
        draw_boxes(image, found, "a")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < image.nbytes / 2
