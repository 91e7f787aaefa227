"""Write labels of any format that aqt reads as clean COCO JSON, as aqt understands them."""

import argparse
import os
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt convert`."""
    parser.add_argument("path", help="the labels")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a new file")
    parser.add_argument("--images", default="", metavar="DIR", help="where the layout does not show it")
    parser.add_argument(
        "--split",
        default="",
        metavar="NAME",
        help="where the labels have several: train, val, test or a split's own name; all joins folders of one split",
    )


def run(arguments: argparse.Namespace) -> None:
    """Read the labels, write the COCO file, and print what was read and what was left out."""
    from aqt.data.catalog import load_labelled
    from aqt.data.formats.coco_writer import write_coco
    from aqt.data.formats.splits import split_named, split_of_folder
    from aqt.runtime.destinations import check_absent
    from aqt.runtime.errors import InputError
    from aqt.runtime.logs import logging_to
    from aqt.runtime.text_files import user_path

    check_absent(arguments.output)
    split = split_named(arguments.split)
    if split and split_of_folder(Path(arguments.images)) not in ("", split):
        raise InputError(f"--split is {arguments.split}, but {arguments.images} is named for another split.")
    with logging_to(None, console=False):
        dataset = load_labelled(arguments.path, arguments.images, arguments.split)
    parents = [Path(record["file_name"]).absolute().parent for record in dataset.records]
    images = user_path(arguments.images or os.path.commonpath(parents))
    write_coco(dataset, arguments.output, images)
    print(f"Read {sum(dataset.box_counts())} boxes in {len(dataset.records)} images ({dataset.protocol}).")
    for line in dataset.summary:
        print(f"  {line}")
    print(f"Wrote {arguments.output}. Its file names are relative to {images}")
