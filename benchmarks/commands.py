"""Times the commands, with their peak memory: `python -m benchmarks.commands [COMMAND ...] [--sizes 10 10000]`."""

import argparse
import json
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from aqt.demo.scenes import write_scenes
from benchmarks.pipeline import Figures, timed_command

AQT = Path(sysconfig.get_path("scripts"), "aqt")
COMMANDS = ("help", "export", "convert", "predict", "evaluate", "adapt")
DISTINCT_SCENES = 300


def _repeat(scenes: Path, folder: Path, count: int) -> None:
    """Fill `folder` with `count` links to the images of `scenes`, with their labels in `folder`.json."""
    folder.mkdir()
    labels, boxes_of = json.loads(scenes.with_suffix(".json").read_text()), defaultdict(list)
    for box in labels["annotations"]:
        boxes_of[box["image_id"]].append(box)
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        original, name = labels["images"][number % len(labels["images"])], f"{number:06d}.png"
        (folder / name).hardlink_to(scenes / original["file_name"])
        images.append(original | {"id": number, "file_name": name})
        boxes += [box | {"id": n, "image_id": number} for n, box in enumerate(boxes_of[original["id"]], len(boxes) + 1)]
    folder.with_suffix(".json").write_text(json.dumps(labels | {"images": images, "annotations": boxes}))


def _train(scenes: Path, output: Path) -> Path:
    """The demo's model after a few steps."""
    data = ["DATASETS.TRAIN", scenes.with_suffix(".json"), "DATASETS.TRAIN_IMAGES", scenes]
    settings = ["MODEL.WEIGHTS", "", "SOLVER.MAX_ITER", 5, "OUTPUT_DIR", output]
    timed_command(AQT, "train", "--config-file", "demo/source_only.yaml", *data, *settings)
    return output / "model_final.pth"


def _command_lines(folder: Path, sizes: list[int], weights: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each label starts with the name of its command."""
    yield "help", ["--help"]
    yield "export", ["export", "--weights", weights, "--output", folder / "model.onnx"]
    for index, size in enumerate(sizes):
        clear, fog, out = (folder / f"{name}{index}" for name in ("clear", "fog", "out"))
        _repeat(folder / "clear", clear, size)
        _repeat(folder / "fog", fog, size)
        source, labels = clear.with_suffix(".json"), fog.with_suffix(".json")
        detector = ["--weights", weights, "--images", fog]
        adapt = ["adapt", "--source", source, "--source-images", clear, "--target", fog, "--model", "small"]
        yield f"convert {size} images", ["convert", source, "--images", clear, "--output", out / "coco.json"]
        yield f"predict {size} images", ["predict", *detector, "--output", out / "drawn"]
        yield f"predict {size} images, --no-draw", ["predict", *detector, "--output", out / "boxes", "--no-draw"]
        yield f"evaluate {size} images", ["evaluate", *detector, "--data", labels]
        yield f"adapt {size} + {size} images, 2 steps", [*adapt, "--steps", 2, "--output", out / "run"]


def measure(commands: list[str], sizes: list[int], weights: Path | None, folder: Path) -> Figures:
    random = np.random.default_rng(0)
    for name in ("clear", "fog"):
        write_scenes(folder / name, min(DISTINCT_SCENES, max(sizes)), random, foggy=name == "fog", labelled=True)
    for label, arguments in _command_lines(folder, sizes, weights or _train(folder / "clear", folder / "run")):
        if label.split()[0] in commands:
            yield label, timed_command(AQT, *arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS), metavar="COMMAND", help=", ".join(COMMANDS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 10000], metavar="IMAGES")
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="a detector of cars or people (default: one trained for five steps, which finds no boxes to draw)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.commands) - set(COMMANDS):
        parser.error(f"no such command: {', '.join(sorted(unknown))}")
    with TemporaryDirectory() as scratch:
        for label, figure in measure(arguments.commands, arguments.sizes, arguments.weights, Path(scratch)):
            print(f"{label}: {figure}", flush=True)
