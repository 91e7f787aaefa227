"""Stand-ins for the benchmarks' downloads, in their layouts and at any multiple of their size.

All images of a dataset are links to one file, so the disk's speed is not part of what is measured.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image


def photograph(width: int, height: int) -> Image.Image:
    """Smooth with sensor noise: as a 2048x1024 PNG it takes over 2 MB, like a Cityscapes image."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(20, 235, (height // 32, width // 32, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray((smooth + random.normal(0, 1, smooth.shape)).clip(0, 255).astype(np.uint8))


def _link(original: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(original)


def cityscapes(root: Path, scale: float) -> None:
    random, instances = np.random.default_rng(0), np.full((1024, 2048), 7, np.uint16)
    for number in range(18):
        top, left, height, width = random.integers((0, 0, 20, 20), (800, 1800, 200, 200))
        instances[top : top + height, left : left + width] = 1000 * random.integers(24, 29) + number
    Image.fromarray(instances).save(root / "instances.png")
    photograph(2048, 1024).save(root / "street.png")
    for split, count in (("train", 2975), ("val", 500)):
        for scene in (f"{split}/city/city_{index}" for index in range(round(count * scale))):
            _link(root / "instances.png", root / f"cityscapes/gtFine/{scene}_gtFine_instanceIds.png")
            _link(root / "street.png", root / f"cityscapes/leftImg8bit/{scene}_leftImg8bit.png")
            _link(root / "street.png", root / f"cityscapes/leftImg8bit_foggy/{scene}_leftImg8bit_foggy_beta_0.02.png")


def bdd100k(root: Path, scale: float) -> None:
    photograph(1280, 720).save(root / "street.jpg")
    attributes = {"occluded": False, "truncated": False, "trafficLightColor": "NA"}
    box = {"x1": 125.902264, "y1": 133.184488, "x2": 156.978645, "y2": 210.875445}
    names = ["car"] * 10 + ["pedestrian"] * 2 + ["traffic sign"] * 7
    labels = json.dumps(
        [{"id": "0", "attributes": attributes, "category": name, "box2d": box} for name in names], indent=2
    )
    (root / "bdd100k/labels/det_20").mkdir(parents=True)
    for split, count in (("train", 70000), ("val", 10000)):
        with (root / f"bdd100k/labels/det_20/det_{split}.json").open("w") as file:
            for index in range(round(count * scale)):
                _link(root / "street.jpg", root / f"bdd100k/images/100k/{split}/{index}.jpg")
                time = json.dumps({"timeofday": "night" if index % 2 else "daytime"})
                file.write(
                    f'{"," if index else "["}{{"name": "{index}.jpg", "attributes": {time}, "labels": {labels}}}'
                )
            file.write("]")


def sim10k(root: Path, scale: float) -> None:
    photograph(1914, 1052).save(root / "street.jpg")
    corners = "<xmin>10</xmin><ymin>20</ymin><xmax>110</xmax><ymax>90</ymax>"
    cars = f"<object><name>car</name><bndbox>{corners}</bndbox></object>" * 6
    (root / "cars.xml").write_text(
        f"<annotation><size><width>1914</width><height>1052</height></size>{cars}</annotation>"
    )
    for index in range(round(10000 * scale)):
        _link(root / "street.jpg", root / f"sim10k/VOC2012/JPEGImages/{index}.jpg")
        _link(root / "cars.xml", root / f"sim10k/VOC2012/Annotations/{index}.xml")
