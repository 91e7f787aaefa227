"""The daytime images of BDD100k, from any of its three forms of labels."""

import logging
from collections import Counter
from collections.abc import Collection
from functools import partial
from io import TextIOWrapper
from pathlib import Path

from tqdm import tqdm

from aqt.data.benchmarks.download import STREET_CLASSES, Download
from aqt.data.benchmarks.json_stream import stream_list
from aqt.data.benchmarks.preparation import map_files, save_split
from aqt.data.formats.labels import Box, ImageLabels, Labels, numbers
from aqt.data.images.reading import find_files
from aqt.data.labelled import class_key
from aqt.runtime import limits
from aqt.runtime.atomic import write_atomically
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_json, reading, shortened, text_lines

logger = logging.getLogger(__name__)

LABEL_FORMS = {
    "2018": "labels/bdd100k_labels_images_{split}.json",
    "2020": "labels/det_20/det_{split}.json",
    "per-image": "labels/100k/{split}",
}
BDD100K = Download(
    "bdd100k",
    "the 100K images and the detection labels from https://bdd-data.berkeley.edu/\n"
    "    That site is often down. Copies: https://dl.cv.ethz.ch/bdd100k/data/, https://archive.org/download/bdd100k\n"
    "    and, with the 2018 labels, https://www.kaggle.com/datasets/solesensei/solesensei_bdd100k",
    (
        "images/100k/{train,val}/<name>.jpg",
        "and one of",
        "labels/bdd100k_labels_images_{train,val}.json",
        "labels/det_20/det_{train,val}.json",
        "labels/100k/{train,val}/<name>.json",
    ),
    ", or bdd_mini.py, which needs only val",
)
_CLASS_OF_CATEGORY = {name: name for name in STREET_CLASSES} | {
    "pedestrian": "person",
    "motor": "motorcycle",
    "bike": "bicycle",
}
_NOT_CLASSES = {"traffic light", "traffic sign", "other person", "other vehicle", "trailer"}
_Frame = tuple[str, ImageLabels]  # an image's time of day, and its labels


def prepare_bdd100k(labels: str | None = None) -> None:
    """Write the boxes and the list of daytime images of each split that has labels of the form `labels`."""
    form, paths = find_labels(labels)
    folders = {split: image_folder(split) for split in paths}
    for split, path in paths.items():
        name = f"bdd100k_daytime_{split}"
        images = read_frames(path, name, ["daytime"])["daytime"]
        protocol = f"daytime images, {form} labels, boxes with their last row and column"
        dataset = save_split(BDD100K, name, Labels(list(STREET_CLASSES), images, [folders[split]], protocol))
        lines = []
        for record in dataset.records:
            lines.append(Path(record["file_name"]).relative_to(BDD100K.folder).as_posix() + "\n")
        write_atomically(_image_list(split), "".join(lines))
    for split in {"train", "val"} - set(paths):
        print(f"bdd100k_daytime_{split} was not prepared: there is no {LABEL_FORMS[form].format(split=split)}")


def find_labels(form: str | None) -> tuple[str, dict[str, Path]]:
    """The form of the labels, and their path for each split that has them. None takes the only form there is."""
    form = form or _only_form()
    paths = _label_paths(form)
    if not paths:
        raise BDD100K.missing(f"There are no {form} labels in {BDD100K.folder}")
    return form, paths


def image_folder(split: str) -> Path:
    """The folder of the images of "train" or "val", which must exist."""
    return BDD100K.require(BDD100K.folder / "images" / "100k" / split)


def read_frames(path: Path, title: str, times: Collection[str]) -> dict[str, list[ImageLabels]]:
    """The frames of each of these times of day, sorted by name, from a label file or a folder of them."""
    if path.is_dir():
        frames = map_files(partial(_read_file, times=times), find_files(path, (".json",)), title)
    else:
        frames = _read_list(path, title, times)
    by_time: dict[str, list[ImageLabels]] = {time: [] for time in times}
    unknown = Counter[str]()
    for time, image in sorted(filter(None, frames), key=lambda frame: frame[1].file_name):
        known_boxes = []
        for box in image.boxes:
            if box.class_name in STREET_CLASSES:
                known_boxes.append(box)
            else:
                unknown[box.class_name] += 1
        image.boxes = known_boxes
        by_time[time].append(image)
    if unknown:
        names = shortened(", ".join(map(repr, unknown)))
        logger.warning("%s: leaving out %d boxes of unknown categories: %s", path, unknown.total(), names)
    for time, images in by_time.items():
        if not images:
            raise InputError(f"{path}: no frame has the timeofday '{time}'")
    return by_time


def daytime_images(split: str) -> list[Path]:
    """The daytime images of "train" or "val". It reads the list that preparation wrote, and no labels."""
    lines = text_lines(BDD100K.require(_image_list(split)), limits.IMAGE_LIST_BYTES)
    return [BDD100K.require(BDD100K.folder / line) for _, line in lines]


def _image_list(split: str) -> Path:
    return BDD100K.prepared(f"bdd100k_daytime_{split}_images.txt")


def _label_paths(form: str) -> dict[str, Path]:
    paths = {}
    for split in ("train", "val"):
        path = BDD100K.folder / LABEL_FORMS[form].format(split=split)
        if path.exists():
            paths[split] = path
    return paths


def _only_form() -> str:
    forms = [form for form in LABEL_FORMS if _label_paths(form)]
    if not forms:
        raise BDD100K.missing(f"There are no labels in {BDD100K.folder}")
    if len(forms) > 1:
        choices = " or ".join(f"--labels {form}" for form in forms)
        raise InputError(f"{BDD100K.folder} has several forms of labels, whose boxes may differ: pass {choices}")
    return forms[0]


def _read_list(path: Path, title: str, times: Collection[str]) -> list[_Frame | None]:
    frames = []
    with (
        reading(path),
        path.open("rb") as file,
        TextIOWrapper(file, encoding="utf-8-sig") as text,
        tqdm(desc=title, total=path.stat().st_size, unit="B", unit_scale=True) as progress,
    ):
        for index, frame in enumerate(stream_list(text)):
            frames.append(_frame(frame, f"{path}, entry {index}", times))
            progress.update(file.tell() - progress.n)
    return frames


def _read_file(path: Path, times: Collection[str]) -> _Frame | None:
    return _frame(read_json(path, limits.IMAGE_LABELS_BYTES), str(path), times)


def _frame(frame: dict, origin: str, times: Collection[str]) -> _Frame | None:
    with reading(origin):
        time = class_key((frame.get("attributes") or {}).get("timeofday") or "")
        if time not in times:
            return None
        objects = frame["frames"][0]["objects"] if "frames" in frame else frame.get("labels")
        boxes = []
        for label in objects or ():
            box = label.get("box2d")
            if not box:
                continue
            category = class_key(label["category"])
            if category not in _NOT_CLASSES:
                x1, y1, x2, y2 = numbers([box["x1"], box["y1"], box["x2"], box["y2"]], "box2d")
                # x2 and y2 are the last column and row: BDD100k's own tools take the width as x2 - x1 + 1.
                boxes.append(Box(_CLASS_OF_CATEGORY.get(category, category), [x1, y1, x2 + 1, y2 + 1]))
        return time, ImageLabels(origin, frame["name"].strip().removesuffix(".jpg") + ".jpg", boxes)
