"""Checks all of a user's data, and measures what a plan depends on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aqt.config.classes import pool_class_names
from aqt.data.catalog import LabelledSet, image_summary, list_images, load_labelled
from aqt.data.images.reading import check_images
from aqt.data.labelled import class_key
from aqt.engine.data_checks import check_has_boxes, check_held_out
from aqt.evaluation import AP50Evaluator
from aqt.runtime.text_files import shortened, user_path


class Labels(NamedTuple):
    """Labelled images: a path or a registered name, and the images' folder where the layout does not show it."""

    labels: str
    images: str = ""

    def with_absolute_paths(self) -> "Labels":
        """The same labels and images, with absolute paths."""
        return Labels(absolute_path(self.labels), absolute_path(self.images))


@dataclass(frozen=True)
class Data:
    """The data of a plan. Several sources are pooled, and so are several targets."""

    sources: Sequence[Labels]
    targets: Sequence[str]  # image folders, or registered names
    val: Labels | None = None

    def with_absolute_paths(self) -> "Data":
        """The same data with absolute paths, so that a saved config runs from any folder, and each set only once."""
        sources = dict.fromkeys(source.with_absolute_paths() for source in self.sources)
        targets = dict.fromkeys(map(absolute_path, self.targets))
        return Data(list(sources), list(targets), self.val and self.val.with_absolute_paths())

    def settings(self) -> dict[str, Any]:
        """The config keys that name this data."""
        settings = {"DATASETS.TARGET": list(self.targets)}
        settings |= _labelled_settings("DATASETS.TRAIN", self.sources)
        return settings | _labelled_settings("DATASETS.TEST", [self.val] if self.val else [])


def _labelled_settings(key: str, sets: Sequence[Labels]) -> dict[str, list[str]]:
    labels, folders = [], []
    for labelled in sets:
        labels.append(labelled.labels)
        folders.append(labelled.images)
    return {key: labels, f"{key}_IMAGES": folders if any(folders) else []}


def absolute_path(path_or_name: str) -> str:
    """The absolute path of a file or folder that exists. Any other text, such as a registered name, stays."""
    path: Path = user_path(path_or_name)
    if path_or_name and path.exists():
        return str(path.absolute())
    return path_or_name


@dataclass(frozen=True)
class Survey:
    """Counts and sizes of the data, from which a plan is chosen."""

    class_names: list[str]
    source_images: int
    target_images: int
    val_images: int
    boxes: int
    crowded: int  # boxes in an image that has more than nearly all others
    size: tuple[int, int]  # (height, width) of a source image of middling area
    small_box: float  # the side of a box that is larger than a quarter of them, in pixels of that image
    notes: list[str] = field(default_factory=list)  # what was pooled, skipped, merged or clipped


def survey_data(data: Data) -> Survey:
    """Read every label and decode every image, refuse data that cannot serve, and measure the rest."""
    sources = [load_labelled(*source, split="train") for source in data.sources]
    class_names = pool_class_names(source.class_names for source in sources)
    training = []
    for source in sources:
        training += source.records
    check_has_boxes(training, " with ".join(source.labels for source in data.sources))
    notes = []
    for source in sources:
        if len(sources) > 1:
            notes += _titled(f"source {source.name}", _pooling_notes(source, class_names))
        notes += _titled(f"source {source.name}", source.summary)

    target_files = []
    for target in data.targets:
        target_files += list_images(target)
        notes += _titled(f"target {target}", image_summary(target))

    validation = []
    if data.val:
        labelled = load_labelled(*data.val, split="val")
        AP50Evaluator(labelled, class_names)  # refuses a set that it could not score
        validation = labelled.records
        check_held_out(validation, training, "Give --val labelled images of the target, or leave it out.")
        notes += _titled(f"validation {labelled.name}", labelled.summary)
        if data.val in data.sources:  # Its own validation split.
            notes.append("--val is the source's own dataset, so the score says nothing of the target.")
    check_images([*(record["file_name"] for record in training + validation), *target_files])

    sizes = [(record["height"], record["width"]) for record in training]
    height, width = sorted(sizes, key=np.prod)[len(sizes) // 2]
    box_areas = list(map(_relative_box_areas, training))
    all_areas = np.concatenate(box_areas)
    return Survey(
        class_names=class_names,
        source_images=len(training),
        target_images=len(target_files),
        val_images=len(validation),
        boxes=len(all_areas),
        crowded=int(np.percentile(list(map(len, box_areas)), 95)),
        size=(int(height), int(width)),
        small_box=float(np.sqrt(np.percentile(all_areas, 25) * height * width)),
        notes=notes,
    )


def _pooling_notes(source: LabelledSet, class_names: list[str]) -> list[str]:
    lines = [f"{len(source.records)} images, {sum(source.box_counts())} boxes"]
    own_classes = set(map(class_key, source.class_names))
    missing = [name for name in class_names if class_key(name) not in own_classes]
    if missing:
        lines.append(f"it has no class {shortened(', '.join(missing))}, so any in its images count as background")
    return lines


def _titled(title: str, lines: list[str]) -> list[str]:
    return [f"{shortened(title)}: {line}" for line in lines]


def _relative_box_areas(record: dict[str, Any]) -> list[float]:
    """Each box's share of its image, without crowd regions."""
    areas = []
    for box in record["annotations"]:
        if not box["iscrowd"]:
            x1, y1, x2, y2 = box["bbox"]
            areas.append((x2 - x1) * (y2 - y1) / (record["height"] * record["width"]))
    return areas
