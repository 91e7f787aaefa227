"""Write COCO, YOLO or Pascal VOC labels as clean COCO JSON, as aqt understands them."""

import argparse
import os
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="the labels")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a new file")
    parser.add_argument("--images", default="", metavar="DIR", help="where the layout does not show it")
    parser.add_argument("--split", default="", choices=["train", "val"], help="where the labels have several")


def run(arguments: argparse.Namespace) -> None:
    from aqt.data.catalog import load_labelled
    from aqt.data.coco_export import write_coco
    from aqt.data.documents import user_path
    from aqt.data.readers.splits import split_of_images
    from aqt.destinations import check_absent
    from aqt.errors import InputError
    from aqt.logs import logging_to

    check_absent(arguments.output)
    if arguments.split and split_of_images(Path(arguments.images)) not in ("", arguments.split):
        raise InputError(f"--split is {arguments.split}, but {arguments.images} is named for another split.")
    with logging_to(None):
        dataset = load_labelled(arguments.path, arguments.images, arguments.split)
    parents = [Path(record["file_name"]).absolute().parent for record in dataset.records]
    images = user_path(arguments.images or os.path.commonpath(parents))
    write_coco(dataset, arguments.output, images)
    print(f"Wrote {arguments.output}. Its file names are relative to {images}")
