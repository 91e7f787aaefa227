"""Sim10k, of which only the cars count."""

from functools import partial
from pathlib import Path

from aqt.data.benchmarks.download import Download
from aqt.data.benchmarks.preparation import map_files, save_split
from aqt.data.formats.labels import ImageLabels, Labels
from aqt.data.formats.voc import read_voc_file
from aqt.data.images.reading import find_files

SIM10K = Download(
    "sim10k",
    "the 10k images and annotations from https://fcav.engin.umich.edu/projects/driving-in-the-matrix",
    ("VOC2012/JPEGImages/<name>.jpg", "VOC2012/Annotations/<name>.xml"),
)


def prepare_sim10k() -> None:
    """Write the boxes of the cars, with their corners as they stand."""
    image_folder, folder = _image_folder(), SIM10K.require(SIM10K.folder / "VOC2012" / "Annotations")
    images = map_files(partial(_read_file, folder=folder), find_files(folder, (".xml",)), "sim10k_train")
    for image in images:
        # The protocol keeps every car, also a difficult one, and does not depend on the stated size.
        image.size = (0, 0)
        image.boxes = [box._replace(difficult=False) for box in image.boxes if box.class_name == "car"]
    save_split(SIM10K, "sim10k_train", Labels(["car"], images, [image_folder], "cars"))


def sim10k_images() -> list[Path]:
    """All images of Sim10k. No label file is opened."""
    return find_files(_image_folder())


def _read_file(file: Path, folder: Path) -> ImageLabels:
    return read_voc_file(file, file.relative_to(folder).with_suffix("").as_posix())


def _image_folder() -> Path:
    return SIM10K.require(SIM10K.folder / "VOC2012" / "JPEGImages")
