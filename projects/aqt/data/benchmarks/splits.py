"""The benchmark splits, by their names in Detectron2's DatasetCatalog."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aqt.data.benchmarks.bdd100k import BDD100K, daytime_images
from aqt.data.benchmarks.cityscapes import CITYSCAPES, clear_images, foggy_copy, foggy_images
from aqt.data.benchmarks.download import STREET_CLASSES, Download
from aqt.data.benchmarks.sim10k import SIM10K, sim10k_images
from aqt.data.formats.check import check_labels
from aqt.data.formats.coco import read_coco
from aqt.data.formats.labels import Request
from aqt.data.labelled import LabelledSet
from aqt.runtime import limits
from aqt.runtime.text_files import read_json


@dataclass(frozen=True)
class Split:
    """One split of a benchmark. An instance is a loader for Detectron2's DatasetCatalog: a call returns records."""

    name: str
    download: Download
    images: Callable[[], list[Path]]  # opens no label file
    class_names: tuple[str, ...] = STREET_CLASSES
    unscored: tuple[str, ...] = ()
    label_split: str = ""  # another split, whose prepared labels this one shares
    map_image_path: Callable[[Path], Path] = Path  # from an image of those labels to this split's
    note: str = ""  # what it adds to their protocol

    def __call__(self) -> list[dict]:
        """The split's records, as Detectron2's standard dicts."""
        return self.load().records

    def load(self) -> LabelledSet:
        """Read the labels that the benchmark's script prepared, and check them against the images."""
        download, path = self.download, self.download.prepared(f"{self.label_split or self.name}.json")
        if not path.is_file():
            raise download.missing(f"{self.name} is not prepared: {path} is missing")
        labels = read_coco(path, read_json(path, limits.COCO_BYTES), Request())
        labels.merge_duplicates, labels.split_by_images = False, None
        labels.image_folders = []  # exact paths: another fog level must not stand in for a missing file
        for image in labels.images:
            image.file_name = str(download.require(self.map_image_path(download.folder / image.file_name)))
        protocol = ", ".join(filter(None, [self.note, labels.protocol]))
        dataset = check_labels(self.name, labels).with_classes(self.class_names)
        return replace(dataset, protocol=protocol, unscored=self.unscored, benchmark=self.name)


def _splits() -> Iterator[Split]:
    for split in ("train", "val"):
        clear = Split(f"cityscapes_{split}", CITYSCAPES, partial(clear_images, split))
        yield clear
        yield replace(clear, name=f"cityscapes_car_{split}", label_split=clear.name, class_names=("car",))
        yield Split(
            f"foggy_cityscapes_{split}",
            CITYSCAPES,
            partial(foggy_images, split),
            label_split=clear.name,
            map_image_path=foggy_copy,
            note="fog of beta 0.02",
        )
        yield Split(f"bdd100k_daytime_{split}", BDD100K, partial(daytime_images, split), unscored=("train",))
    yield Split("sim10k_train", SIM10K, sim10k_images, class_names=("car",))


SPLITS = {split.name: split for split in _splits()}
