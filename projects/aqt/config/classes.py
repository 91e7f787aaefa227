"""Gives a LazyConfig tree's model the classes of its data."""

from collections.abc import Iterable

from omegaconf import DictConfig

from aqt.config.keys import literal
from aqt.data.catalog import dataset_class_names
from aqt.data.labelled import class_key
from aqt.data.loaders import with_image_folders
from aqt.runtime.errors import InputError


def source_class_names(tree: DictConfig) -> list[str]:
    """The model's `class_names` or, if it has none, the training sets' classes in order of first appearance."""
    if tree.model.class_names:
        return list(tree.model.class_names)
    records = tree.dataloader.train.records
    datasets = with_image_folders(records.datasets, records.images)
    return pool_class_names(dataset_class_names(dataset, images, split="train") for dataset, images in datasets)


def pool_class_names(name_lists: Iterable[list[str]]) -> list[str]:
    """The classes of several sets, each once, in order of first appearance and in its first spelling."""
    names: dict[str, str] = {}
    for name_list in name_lists:
        for name in name_list:
            names.setdefault(class_key(name), name)
    return list(names.values())


def set_classes(tree: DictConfig, class_names: list[str]) -> None:
    """Give the model its classes' names and, unless the recipe states it, their number."""
    detector = tree.model.detector
    detector.num_classes = detector.get("num_classes", 0)
    if class_names and detector.num_classes not in (0, len(class_names)):
        raise InputError(
            f"MODEL.DETECTOR.NUM_CLASSES is {detector.num_classes}, but there are {len(class_names)} classes: "
            f"{', '.join(class_names)}. Set it to 0 to take the number from the data."
        )
    tree.model.class_names = [literal(name) for name in class_names]
    detector.num_classes = detector.num_classes or len(class_names) or 1
