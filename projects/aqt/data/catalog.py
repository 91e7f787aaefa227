"""From a dataset's name or path to its labels or its images."""

from pathlib import Path

from detectron2.data import DatasetCatalog

from aqt.data.images import find_files
from aqt.data.labelled import LabelledSet
from aqt.data.readers.check import check_labels, distinct_classes
from aqt.data.readers.coco import read_coco
from aqt.data.readers.labels import Labels
from aqt.data.readers.registered import read_registered, registered_records
from aqt.errors import InputError


def register_benchmarks() -> None:
    """Add the benchmarks to Detectron2's catalogs."""


def load_labelled(dataset: str, images: str = "") -> LabelledSet:
    return check_labels(dataset, _read(dataset, images))


def class_names_of(dataset: str, images: str = "") -> list[str]:
    return distinct_classes(_read(dataset, images).class_names)


def list_images(dataset: str) -> list[str]:
    if dataset in DatasetCatalog:
        return [record["file_name"] for record in registered_records(dataset)]
    files = find_files(Path(dataset))
    if not files:
        raise InputError(f"{dataset}: no images")
    return [str(file) for file in files]


def _read(dataset: str, images: str) -> Labels:
    if dataset in DatasetCatalog:
        return read_registered(dataset)
    return read_coco(Path(dataset), Path(images) if images else None)
