"""The runs of `aqt adapt` behind the first tables of docs/results.md."""

import json
import xml.etree.ElementTree as ElementTree
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

import aqt
from aqt.data.benchmarks.bdd_mini import write_fog

SHIFTS = ("night", "fog", "sim")
_QUERIES = {"MODEL.ADAPTATION.SPACE_WEIGHT": 0.01, "MODEL.ADAPTATION.CHANNEL_WEIGHT": 0.01, "SOLVER.BURN_IN": 0.5}


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    options: dict[str, Any] = field(default_factory=dict)  # of `aqt.adapt`
    overrides: dict[str, Any] = field(default_factory=dict)
    source_images: int = 0  # 0 is all
    reads_target: bool = True


DEFAULT = Row("default", "`aqt adapt`")
SOURCE_ONLY = Row("source_only", "source only", {"fuse_with": "none"}, {"INPUT.STRONG.RESTYLE": 0}, reads_target=False)
ROWS = [
    SOURCE_ONLY,
    DEFAULT,
    Row("20_images", "from 20 source images", source_images=20),
    # A broken run, for the verdict to judge.
    Row("20_steps", "20 steps", {"steps": 20}, {"DATASETS.HELD_OUT": 64}),
    Row("queries", "with the paper's queries", overrides=_QUERIES),
]


@dataclass(frozen=True)
class Data:
    """bdd-mini, and the folder that holds what is made from it and from the simulator's frames."""

    bdd_mini: Path
    made: Path

    def prepare(self, carla: Path | None) -> None:
        for split in ("train", "val"):
            if not (fog := self.made / f"fog_{split}").exists():
                write_fog(self.bdd_mini / f"day_{split}", fog.with_suffix(".partial"))
                fog.with_suffix(".partial").replace(fog)
        if carla and not self.labels("sim_train").exists():
            self._write_simulator(carla)

    def labels(self, split: str) -> Path:
        folder = self.made if split.startswith("sim") else self.bdd_mini / "annotations"
        return folder / f"{split.replace('fog', 'day')}.json"

    def images(self, split: str) -> Path:
        return (self.made if split.startswith(("fog", "sim")) else self.bdd_mini) / split

    def first_images(self, split: str, count: int) -> Path:
        """A label file for only so many of a split's images."""
        labels, path = json.loads(self.labels(split).read_bytes()), self.made / f"{split}_{count}.json"
        labels["images"] = labels["images"][:count]
        kept = {image["id"] for image in labels["images"]}
        labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] in kept]
        path.write_text(json.dumps(labels))
        return path

    def _write_simulator(self, carla: Path) -> None:
        """Every second training frame, with its vehicles as cars."""
        images: list[dict] = []
        boxes: list[dict] = []
        self.images("sim_train").mkdir(parents=True, exist_ok=True)
        for number, frame in enumerate(sorted((carla / "images/train").iterdir())[::2]):
            with Image.open(frame) as picture:
                picture.convert("RGB").save(self.images("sim_train") / f"{frame.stem}.jpg", quality=92)
                size = {"width": picture.width, "height": picture.height}
            images.append({"id": number, "file_name": f"{frame.stem}.jpg"} | size)
            for found in ElementTree.parse(carla / "labels/train" / f"{frame.stem}.xml").findall(
                "object[name='vehicle']"
            ):
                x0, y0, x1, y1 = (
                    float(found.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
                )
                box = [x0, y0, x1 - x0, y1 - y0]
                boxes.append({"id": len(boxes) + 1, "image_id": number, "category_id": 1, "bbox": box})
        labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
        self.labels("sim_train").write_text(json.dumps(labels))


@dataclass(frozen=True)
class Run:
    row: Row
    shift: str
    seed: int
    data: Data

    @property
    def source(self) -> str:
        return "sim_train" if self.shift == "sim" else "day_train"

    @property
    def domain(self) -> str:
        return "day" if self.shift == "sim" else self.shift

    @property
    def folder(self) -> Path:
        """A run that does not read the target serves every shift of its source."""
        place = self.shift if self.row.reads_target else self.source
        return self.data.made / f"seed{self.seed}" / place / self.row.name

    @property
    def is_done(self) -> bool:
        return (self.folder / "report.html").exists()

    def adapt(self) -> None:
        """The run sees no validation labels. The benchmark scores it afterwards."""
        data, count = self.data, self.row.source_images
        aqt.adapt(
            source=data.first_images(self.source, count) if count else data.labels(self.source),
            source_images=data.images(self.source),
            target=data.images(f"{self.domain}_train"),
            output=self.folder,
            baseline=False,
            resume=True,
            overrides={"SEED": self.seed, "FEATURE_CACHE.GB": 60} | self.row.overrides,
            **self.row.options,
        )
