"""Times what surrounds the model: `python -m benchmarks.pipeline [PART ...] [--scale 10]`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from detectron2.config import instantiate
from detectron2.structures import Boxes, BoxMode, Instances

import aqt
from aqt.data.labelled import LabelledSet
from aqt.engine.building import as_tree
from aqt.evaluation import AP50Evaluator
from benchmarks import downloads
from benchmarks.timing import seconds_of

REPOSITORY = Path(__file__).parents[1]
Figures = Iterator[tuple[str, str]]


# A process inherits its parent's peak memory, so a small one stands between this process and the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(f"{time.perf_counter() - start:.1f} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 976563:.1f} GB")
"""


def timed_command(*arguments: Any, **environment: str) -> str:
    """The time of a Python command, and the peak memory of its largest process."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def _foggy_stand_in(folder: Path, scale: float) -> list[str]:
    """Prepares a Cityscapes of 2048x1024 PNGs, and returns overrides that run the small recipe on it."""
    downloads.cityscapes(folder, scale)
    os.environ["DETECTRON2_DATASETS"] = str(folder)
    timed_command(REPOSITORY / "datasets_prep/cityscapes.py")
    return ["DATASETS.TRAIN", "cityscapes_train", "DATASETS.TARGET", "foggy_cityscapes_train", "MODEL.WEIGHTS", ""]


def preparation(folder: Path, scale: float) -> Figures:
    for name in ("cityscapes", "bdd100k", "sim10k"):
        with TemporaryDirectory(dir=folder) as root:
            getattr(downloads, name)(Path(root), scale)
            yield (
                f"datasets_prep/{name}.py",
                timed_command(REPOSITORY / f"datasets_prep/{name}.py", DETECTRON2_DATASETS=root),
            )


def scoring(folder: Path, scale: float) -> Figures:
    """The evaluator alone, on images with 20 boxes and 100 detections."""
    torch.manual_seed(0)
    corner = 500 * torch.rand(20, 2)
    truth, classes = torch.cat((corner, corner + 20 + 80 * torch.rand(20, 2)), dim=1), torch.arange(20) % 8
    annotations = [
        {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": label, "iscrowd": 0}
        for box, label in zip(truth.tolist(), classes.tolist(), strict=True)
    ]
    records = [{"image_id": index, "annotations": annotations} for index in range(round(5000 * scale))]
    evaluator = AP50Evaluator(LabelledSet("generated", list("abcdefgh"), records))

    def score() -> None:
        for record in records:
            boxes = Boxes(truth.repeat(5, 1) + 4 * torch.randn(100, 4))
            found = Instances((600, 600), pred_boxes=boxes, scores=torch.rand(100), pred_classes=classes.repeat(5))
            evaluator.process([record], [{"instances": found}])
        evaluator.evaluate()

    yield f"scoring {len(records)} images", f"{seconds_of(score, 'cpu'):.1f} s"


def start_up(folder: Path, scale: float) -> Figures:
    yield "import aqt", timed_command("-c", "import aqt")
    yield "import detectron2.modeling", timed_command("-c", "import detectron2.modeling")
    train = [REPOSITORY / "train_net.py", "--config-file", "small/aqt.yaml", *_foggy_stand_in(folder, scale)]
    for run in ("empty", "filled"):
        figures = timed_command(
            *train,
            "SOLVER.MAX_ITER",
            1,
            "SOLVER.BURN_IN",
            0,
            "OUTPUT_DIR",
            folder / run,
            NUMBA_CACHE_DIR=str(folder / "cache"),
        )
        yield f"a run of one step, kernel cache {run}", figures


def loading(folder: Path, scale: float) -> Figures:
    tree = as_tree(aqt.get_config("foggy/aqt.yaml", [*_foggy_stand_in(folder, 0.02), "DATALOADER.NUM_WORKERS", 0]))
    batches = instantiate(tree.dataloader.target).batches(seed=0)
    seconds = seconds_of(lambda: list(islice(batches, 15)), "cpu")
    yield "reading and augmenting a 2048x1024 PNG on one core", f"{1000 * seconds / 60:.0f} ms"


PARTS = {part.__name__: part for part in (start_up, loading, scoring, preparation)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="times the usual number of images")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with TemporaryDirectory() as scratch:
            for name, figure in PARTS[part](Path(scratch), arguments.scale):
                print(f"{name}: {figure}", flush=True)
