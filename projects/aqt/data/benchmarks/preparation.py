"""What the preparation of every benchmark shares: the command line, the workers and the output."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

from aqt.data.benchmarks.download import Download
from aqt.data.formats.check import check_labels
from aqt.data.formats.coco_writer import write_coco
from aqt.data.formats.labels import Labels
from aqt.data.labelled import LabelledSet
from aqt.runtime.cores import usable_cores
from aqt.runtime.errors import InputError


def run_script(prepare: Callable[..., None], parser: argparse.ArgumentParser) -> None:
    """Call `prepare` with the parser's options, and end a user's mistake with its message alone."""
    parser.epilog = "The downloads are looked for under $DETECTRON2_DATASETS (default: ./datasets)."
    options = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    try:
        prepare(**options)
    except InputError as error:
        sys.exit(f"error: {error}")


def map_files[Result](read: Callable[[Path], Result], files: Sequence[Path], title: str) -> list[Result]:
    """Read files on all cores, in order, with a progress bar."""
    cores = usable_cores()
    # The default, a fork server, has the environment and logging of its own start, and would import PyTorch anew.
    context = get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(max(1, min(cores, len(files))), context) as pool:
        results = pool.map(read, files, chunksize=1 + len(files) // (50 * cores))
        return list(tqdm(results, title, total=len(files), unit=" files"))


def save_split(download: Download, name: str, labels: Labels) -> LabelledSet:
    """Check the labels against their images, write them as COCO JSON and print their counts."""
    dataset, path = check_labels(name, labels), download.prepared(f"{name}.json")
    write_coco(dataset, path, download.folder)
    print(f"{name}: {len(dataset.records)} images, written to {path}")
    print(tabulate([["boxes", *dataset.box_counts()]], ["", *dataset.class_names]), end="\n\n")
    return dataset
