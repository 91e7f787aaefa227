"""Write labels of any format that aqt reads as clean COCO JSON, as aqt understands them."""

import argparse

import aqt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt convert`."""
    parser.add_argument("path", help="the labels")
    parser.add_argument("--output", required=True, metavar="FILE", help="a new file")
    parser.add_argument("--images", metavar="DIR", help="where the layout does not show it")
    parser.add_argument(
        "--split",
        metavar="NAME",
        help="where the labels have several: train, val, test or a split's own name; all joins folders of one split",
    )


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.convert`, and print what was read and what was left out."""
    result = aqt.convert(**vars(arguments))
    print(f"Read {result.boxes} boxes in {result.images} images ({result.protocol}).")
    for note in result.notes:
        print(f"  {note}")
    print(f"Wrote {result.output}. Its file names are relative to {result.image_folder}")
