"""Cityscapes, and Foggy Cityscapes, which shares its labels."""

from pathlib import Path

import numpy as np

from aqt.data.benchmarks.download import STREET_CLASSES, Download
from aqt.data.benchmarks.preparation import map_files, save_split
from aqt.data.formats.labels import Box, ImageLabels, Labels
from aqt.data.images.reading import find_files, opened_image

CITYSCAPES = Download(
    "cityscapes",
    "leftImg8bit_trainvaltest.zip, gtFine_trainvaltest.zip and, for fog, leftImg8bit_trainvaltest_foggy.zip "
    "from https://www.cityscapes-dataset.com/downloads/ (needs an account)",
    (
        "leftImg8bit/{train,val}/<city>/<id>_leftImg8bit.png",
        "gtFine/{train,val}/<city>/<id>_gtFine_instanceIds.png",
        "leftImg8bit_foggy/{train,val}/<city>/<id>_leftImg8bit_foggy_beta_0.02.png (for fog)",
    ),
)
_CLASS_OF_LABEL = dict(zip((24, 25, 26, 27, 28, 31, 32, 33), STREET_CLASSES, strict=True))
# The ending of the files that are used in each folder.
_CLEAR, _FOGGY, _MASKS = "leftImg8bit", "leftImg8bit_foggy", "gtFine"
_ENDINGS = {
    _CLEAR: "_leftImg8bit.png",
    _FOGGY: "_leftImg8bit_foggy_beta_0.02.png",
    _MASKS: "_gtFine_instanceIds.png",
}


def prepare_cityscapes() -> None:
    """Write the boxes of train and val, and check the foggy images if there are any."""
    masks = {split: _counterparts(split, _MASKS) for split in ("train", "val")}
    for split, files in masks.items():
        images = map_files(_read_mask, files, f"cityscapes_{split}")
        protocol = "tight boxes of visible pixels, groups left out"
        save_split(CITYSCAPES, f"cityscapes_{split}", Labels(list(STREET_CLASSES), images, [], protocol))
    if not (CITYSCAPES.folder / _FOGGY).is_dir():
        print(f"No Foggy Cityscapes: to use it, unpack it to {CITYSCAPES.folder / _FOGGY}")
        return
    for split in masks:
        print(f"foggy_cityscapes_{split}: {len(foggy_images(split))} images, with the same boxes")


def clear_images(split: str) -> list[Path]:
    """The clear images of "train" or "val", sorted. No label file is opened."""
    return _files(split, _CLEAR)


def foggy_images(split: str) -> list[Path]:
    """The foggy images of "train" or "val", in the clear images' order: the same index is the same scene."""
    if (CITYSCAPES.folder / _CLEAR).is_dir():
        return _counterparts(split, _FOGGY)
    return _files(split, _FOGGY)


def foggy_copy(clear_image: Path) -> Path:
    """The path of the same scene in fog of beta 0.02."""
    return _same_scene(clear_image, _FOGGY)


def _files(split: str, kind: str) -> list[Path]:
    folder = CITYSCAPES.folder / kind / split
    files = [file for file in find_files(folder) if file.name.endswith(_ENDINGS[kind])]
    if not files:
        raise CITYSCAPES.missing(f"There is no *{_ENDINGS[kind]} in {folder}")
    return files


def _counterparts(split: str, kind: str) -> list[Path]:
    """The file of this kind for each clear image. A scene that only one side has is an incomplete copy."""
    clear = clear_images(split)
    for file in _files(split, kind):
        CITYSCAPES.require(_same_scene(file, _CLEAR))
    return [CITYSCAPES.require(_same_scene(file, kind)) for file in clear]


def _same_scene(file: Path, kind: str) -> Path:
    own_kind, *folders, name = file.relative_to(CITYSCAPES.folder).parts
    return CITYSCAPES.folder.joinpath(kind, *folders, name.removesuffix(_ENDINGS[own_kind]) + _ENDINGS[kind])


def _read_mask(file: Path) -> ImageLabels:
    with opened_image(file) as image:
        if not image.mode.startswith("I"):
            raise ValueError("not a 16-bit instance mask")
        ids, size = np.asarray(image), image.size
    # Runs of one id within a row are far fewer than pixels.
    starts_a_run = np.ones(ids.shape, bool)
    starts_a_run[:, 1:] = ids[:, 1:] != ids[:, :-1]
    starts = np.flatnonzero(starts_a_run)
    run_ids, lengths = ids.ravel()[starts], np.diff(starts, append=ids.size)
    boxes = []
    for instance in np.unique(run_ids).tolist():
        # An instance is label * 1000 + n. A bare label, which marks a group, falls to 0 here.
        name = _CLASS_OF_LABEL.get(instance // 1000)
        if name:
            own = run_ids == instance
            rows, columns = np.divmod(starts[own], ids.shape[1])
            corners = [columns.min(), rows[0], (columns + lengths[own]).max(), rows[-1] + 1]
            boxes.append(Box(name, [int(corner) for corner in corners], area=int(lengths[own].sum())))
    return ImageLabels(str(file), str(_same_scene(file, _CLEAR)), boxes, size)
