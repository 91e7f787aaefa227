"""Looks up a dataset by its name or path, and gives its labels, its classes or its images."""

from difflib import get_close_matches
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from aqt.data.benchmarks.splits import SPLITS, Split
from aqt.data.formats.check import check_labels, distinct_classes
from aqt.data.formats.detect import read_labels
from aqt.data.formats.labels import Labels
from aqt.data.formats.layout import path_exists
from aqt.data.formats.registered import read_registered, registered_images
from aqt.data.formats.summary import Summary
from aqt.data.images.reading import IMAGE_SUFFIXES, find_files
from aqt.data.labelled import LabelledSet
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading, shortened, user_path


def register_benchmarks() -> None:
    """Add the benchmarks to Detectron2's catalogs without touching a file. A name in use is left alone."""
    for name, split in SPLITS.items():
        if name not in DatasetCatalog:
            DatasetCatalog.register(name, split)
            MetadataCatalog.get(name).thing_classes = list(split.class_names)


def load_labelled(dataset: str, images: str = "", split: str = "") -> LabelledSet:
    """Read labels and check them against their images.

    Args:
        dataset: a registered name, or the path of labels in one of the formats of docs/datasets.md.
        images: the folder of the images, where the layout does not show it.
        split: "train" or "val": which to take if the path holds several, as a data.yaml does.
    """
    benchmark = _benchmark(dataset, images)
    if benchmark:
        return benchmark.load()
    return check_labels(dataset, _read(dataset, images, split))


def dataset_class_names(dataset: str, images: str = "", split: str = "") -> list[str]:
    """The classes that `load_labelled` gives, without opening an image, or any file for a benchmark."""
    benchmark = _benchmark(dataset, images)
    if benchmark:
        return list(benchmark.class_names)
    return distinct_classes(_read(dataset, images, split).class_names)


def list_images(dataset: str) -> list[str]:
    """The image files of a folder, at any depth, or of a registered name. No benchmark label is read."""
    benchmark = _benchmark(dataset)
    if benchmark:
        files = benchmark.images()
    elif dataset in DatasetCatalog:
        files = registered_images(dataset)
    elif _existing(dataset).is_dir():
        files = find_files(user_path(dataset))
    else:
        raise InputError(f"{dataset} is a file; give a folder of images")
    if not files:
        problem = f"{dataset} holds no images ({', '.join(IMAGE_SUFFIXES)})"
        raise InputError("; ".join([problem, *image_summary(dataset)]))
    return [str(file) for file in files]


def image_summary(dataset: str) -> list[str]:
    """Short lines that count the image files that `list_images` skips in a folder. Empty if it skips none."""
    if _benchmark(dataset) or dataset in DatasetCatalog:
        return []
    summary = Summary()
    summary.count_unreadable_images([_existing(dataset)])
    return summary.lines()


def _benchmark(dataset: str, images: str = "") -> Split | None:
    source = DatasetCatalog.data.get(dataset, SPLITS.get(dataset))
    if source and images:
        raise InputError(f"{dataset} is a registered dataset with images of its own; do not give {images}")
    if isinstance(source, Split):
        return source
    return None


def _read(dataset: str, images: str, split: str) -> Labels:
    if dataset in DatasetCatalog:
        return read_registered(dataset)
    return read_labels(_existing(dataset), user_path(images) if images else None, split)


def _existing(dataset: str) -> Path:
    if not dataset:
        raise InputError("no dataset was given")
    path = user_path(dataset)
    with reading(shortened(dataset)):
        exists = path_exists(path)
    if not exists:
        similar = get_close_matches(dataset, [*SPLITS, *DatasetCatalog], n=1)
        hint = f"; did you mean {similar[0]}?" if similar else ""
        raise InputError(f"{shortened(dataset)}: no such file, folder or registered dataset{hint}")
    return path
