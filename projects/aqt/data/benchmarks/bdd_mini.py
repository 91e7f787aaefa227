"""bdd-mini: small day, night and fog sets, cut from the validation set of BDD100k."""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from aqt.data.benchmarks.bdd100k import BDD100K, LABEL_FORMS, find_labels, image_folder, read_frames
from aqt.data.benchmarks.download import STREET_CLASSES, datasets_root
from aqt.data.benchmarks.fog import add_fog
from aqt.data.benchmarks.preparation import map_files
from aqt.data.formats.check import check_labels
from aqt.data.formats.coco_writer import write_coco
from aqt.data.formats.labels import ImageLabels, Labels
from aqt.data.images.reading import find_files, read_image
from aqt.data.labelled import LabelledSet
from aqt.runtime.atomic import open_atomically
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import reading

SET_SIZES = {"day_train": 1000, "day_val": 300, "night_train": 800, "night_val": 300}
_TIME_OF_DAY = {"day": "daytime", "night": "night"}
_CLASSES = ("car", "person")
_WIDTH, _HEIGHT = 512, 288
_LEAST_HEIGHT = 10  # of a box that is learned and scored
_CLEAR_QUALITY, _FOG_QUALITY = 72, 92


def prepare_bdd_mini(labels: str | None = None, output: Path | None = None) -> None:
    """Write the images and boxes of the four sets, and the day images under fog, to a new folder."""
    output = output or datasets_root() / "bdd-mini"
    if find_files(output):  # a folder of images is a set, so older ones would join it
        raise InputError(f"{output} holds images already; remove it or choose another --output")
    for name, dataset in _chosen_sets(labels).items():
        files = [Path(record["file_name"]) for record in dataset.records]
        map_files(partial(_write_small_copy, folder=output / name), files, name)
        small = replace(dataset, records=[_small_record(record, output / name) for record in dataset.records])
        write_coco(small, output / "annotations" / f"{name}.json", output / name)
        cars, persons = small.box_counts()
        print(f"{name}: {len(files)} images, {cars} cars and {persons} persons, written to {output / name}")
    for split in ("train", "val"):
        write_fog(output / f"day_{split}", output / f"fog_{split}")
        print(f"fog_{split}: written to {output / f'fog_{split}'}; its labels are those of day_{split}")


def write_fog(day_folder: str | Path, fog_folder: str | Path) -> None:
    """Write a foggy copy of each .jpg file, under the same name. The name alone decides its fog."""
    day_folder, fog_folder = Path(day_folder), Path(fog_folder)
    files = find_files(day_folder, (".jpg",))
    if not files:
        raise InputError(f"{day_folder} holds no .jpg images")
    if fog_folder.resolve().is_relative_to(day_folder.resolve()):
        raise InputError(f"the foggy images need a folder outside {day_folder}")
    for file in files:
        foggy = add_fog(read_image(file), seed=zlib.crc32(file.name.encode()))
        _save(Image.fromarray(foggy), fog_folder / file.relative_to(day_folder), _FOG_QUALITY)


def choose_images(images: Iterable[ImageLabels], split: str, count: int) -> list[ImageLabels]:
    """Choose up to `count` images for "train" or "val", by a hash of their names.

    A quarter of the drives are for "val", by day and by night, so the two splits share no drive.
    """

    def is_val(image: ImageLabels) -> bool:
        return _digest(image.file_name.partition("-")[0]) % 4 == 0

    candidates = (image for image in images if is_val(image) == (split == "val"))
    chosen = sorted(candidates, key=lambda image: _digest(image.file_name))[:count]
    return sorted(chosen, key=lambda image: image.file_name)


def _digest(name: str) -> int:
    """Hash a name. Unlike a shuffle, it does not depend on the other frames, which differ between label forms."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest())


def _chosen_sets(labels: str | None) -> dict[str, LabelledSet]:
    form, paths = find_labels(labels)
    if "val" not in paths:
        raise BDD100K.missing(f"{BDD100K.folder / LABEL_FORMS[form].format(split='val')} is missing")
    folder, frames = image_folder("val"), read_frames(paths["val"], "bdd100k val", list(_TIME_OF_DAY.values()))
    protocol = f"bdd-mini, {form} labels; boxes under {_LEAST_HEIGHT} pixels high are not scored"
    sets = {}
    for name, count in SET_SIZES.items():
        time, split = name.split("_")
        with reading(paths["val"]):
            images = choose_images(frames[_TIME_OF_DAY[time]], split, count)
            if len(images) < count:
                raise ValueError(f"{name} needs {count} images, but only {len(images)} fit; is the download whole?")
        sets[name] = check_labels(name, Labels(list(STREET_CLASSES), images, [folder], protocol)).with_classes(_CLASSES)
    return sets


def _small_record(record: dict, folder: Path) -> dict:
    scales = (_WIDTH / record["width"], _HEIGHT / record["height"]) * 2
    boxes = []
    for box in record["annotations"]:
        x1, y1, x2, y2 = (round(corner * scale, 1) for corner, scale in zip(box["bbox"], scales, strict=True))
        if x1 < x2 and y1 < y2:
            boxes.append({**box, "bbox": [x1, y1, x2, y2], "iscrowd": int(round(y2 - y1, 1) < _LEAST_HEIGHT)})
    file = folder / Path(record["file_name"]).name
    return {**record, "file_name": str(file), "width": _WIDTH, "height": _HEIGHT, "annotations": boxes}


def _write_small_copy(file: Path, folder: Path) -> None:
    small = Image.fromarray(read_image(file)).resize((_WIDTH, _HEIGHT), Image.Resampling.LANCZOS)
    _save(small, folder / file.name, _CLEAR_QUALITY)


def _save(image: Image.Image, path: Path, quality: int) -> None:
    with open_atomically(path) as file:
        image.save(file, "JPEG", quality=quality)
