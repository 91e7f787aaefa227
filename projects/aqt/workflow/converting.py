"""`aqt.convert`: writes labels of any format as COCO JSON."""

import os
from pathlib import Path

from aqt.data.catalog import load_labelled
from aqt.data.formats.coco_writer import write_coco
from aqt.data.formats.split_names import split_named, split_of_folder
from aqt.runtime.destinations import check_absent
from aqt.runtime.errors import InputError
from aqt.runtime.logs import logging_to
from aqt.workflow.arguments import AnyPath, checked_path, optional_path_text, optional_text, path_text
from aqt.workflow.public import public_function
from aqt.workflow.results import ConvertResult


@public_function
def convert(
    path: AnyPath, *, output: AnyPath, images: AnyPath | None = None, split: str | None = None
) -> ConvertResult:
    """Write labels as clean COCO JSON, exactly as aqt understands them.

    Args:
        path: labels in any format that aqt reads.
        output: a new file.
        images: the folder of the images, where the layout does not show it.
        split: where the labels have several: "train", "val", "test" or a split's own name. "all" joins the folders
            of one split.
    """
    labels, coco_file = path_text(path, "path"), checked_path(output, "--output")
    images, split = optional_path_text(images, "--images"), optional_text(split)
    check_absent(coco_file)
    standard_split = split_named(split)
    if standard_split and split_of_folder(Path(images)) not in ("", standard_split):
        raise InputError(f"--split is {split}, but {images} is named for another split.")
    with logging_to(None, console=False):
        dataset = load_labelled(labels, images, split)
    parents = [Path(record["file_name"]).absolute().parent for record in dataset.records]
    image_folder = Path(images or os.path.commonpath(parents))
    write_coco(dataset, coco_file, image_folder)
    boxes = sum(dataset.box_counts())
    return ConvertResult(coco_file, image_folder, len(dataset.records), boxes, dataset.protocol, tuple(dataset.summary))
