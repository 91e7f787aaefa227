"""Reads run folders: their settings, curves, scores and last checkpoint."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from aqt.config.method_parts import MethodParts
from aqt.crosscheck.verdict import VERDICT_FILE, Verdict
from aqt.engine.saved_config import LAZY_CONFIG, YAML_CONFIG, read_saved_config
from aqt.engine.saving import holds_checkpoints, newest_checkpoint
from aqt.evaluation.report import CURVES_FILE
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_json, read_text, reading, text_lines

# Each setting's key in config.yaml, and in lazy_config.yaml.
_SETTINGS = {
    "source": ("DATASETS.TRAIN", "dataloader.train.records.datasets"),
    "source_images": ("DATASETS.TRAIN_IMAGES", "dataloader.train.records.images"),
    "target": ("DATASETS.TARGET", "dataloader.target.records.datasets"),
    "test": ("DATASETS.TEST", "dataloader.test.datasets"),
    "test_images": ("DATASETS.TEST_IMAGES", "dataloader.test.images"),
    "weights": ("MODEL.WEIGHTS", "train.init_checkpoint"),
    "weights_classes": ("MODEL.WEIGHTS_CLASSES", "train.init_classes"),
    "restyle": ("INPUT.STRONG.RESTYLE", "train.views.restyle"),
    "steps": ("SOLVER.MAX_ITER", "train.max_iter"),
}
_LOG_BYTES = 1024 * limits.MIB

Series = dict[int, float]  # by step, in order


class TestSet(NamedTuple):
    """The labels and images on which a run was scored. Runs are compared on equal sets."""

    labels: str
    images: str  # "" where the layout shows them

    @classmethod
    def resolved(cls, labels: str, images: str) -> "TestSet":
        """The set with real paths, so that two spellings of a path are equal. A registered name stays as it is."""
        return cls(_real_path(labels), _real_path(images))

    @property
    def title(self) -> str:
        """A short name for the page."""
        name, folder = Path(self.labels).name, Path(self.images).name
        if folder in ("", Path(name).stem):
            return name
        return f"{folder} (labels: {name})"


def _real_path(path_or_name: str) -> str:
    if os.path.lexists(path_or_name):
        return os.path.realpath(path_or_name)
    return path_or_name


class Scores(NamedTuple):
    """A run's AP50 on one test set, with the counts and curves behind it."""

    images: int
    mean: float
    by_class: dict[str, float]
    boxes: dict[str, int]
    precision: dict[str, list[float]]  # at even steps of recall; empty if the run saved none


@dataclass
class Run:
    """All that a report reads from one run's folder."""

    folder: Path
    name: str
    config_file: Path | None
    config_text: str
    settings: dict[str, Any]  # those of `_SETTINGS` that the config has
    checkpoint_file: Path
    checkpoint: dict[str, Any]
    metrics: dict[str, Series]
    scores: dict[TestSet, Scores]
    score_keys: dict[TestSet, str]  # of the mean AP50 in `metrics`
    problems: list[str]  # what could not be read
    verdict: Verdict | None = None  # of aqt adapt

    @property
    def adapts(self) -> bool:
        """Whether training saw the target."""
        train = {"views": {"restyle": self.settings.get("restyle")}}
        return MethodParts.from_config(self.checkpoint["architecture"], train).adapts

    @property
    def steps_done(self) -> int:
        """How many steps the checkpoint was trained for."""
        return self.checkpoint.get("iteration", -1) + 1


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Each folder's run and any in its baseline/, once each and under distinct names. Source-only runs come first."""
    if not folders:
        raise InputError("A report needs at least one run.")
    found: dict[str, Path] = {}
    for folder in map(Path, folders):
        found.setdefault(os.path.realpath(folder), folder)
        if holds_checkpoints(folder / "baseline"):
            found.setdefault(os.path.realpath(folder / "baseline"), folder / "baseline")
    runs = sorted(map(_read_run, found.values()), key=lambda run: run.adapts)
    for adapts, role in ((False, "source only"), (True, "adapted")):
        alike = [run for run in runs if run.adapts == adapts]
        paths = [os.path.realpath(run.folder) for run in alike]
        for run, path in zip(alike, paths, strict=True):
            run.name = role
            if len(alike) > 1:
                run.name += f" ({os.path.relpath(path, os.path.commonpath(paths))})"
    return runs


def _read_run(folder: Path) -> Run:
    with reading(folder):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.scandir(folder).close()  # A folder that may not be read would otherwise look empty.
        newest = newest_checkpoint(folder)
    if newest is None:
        raise InputError(f"{folder} holds no run: it has no model_final.pth or other checkpoint.")
    file, checkpoint = newest
    if "architecture" not in checkpoint:
        raise InputError(f"{file} was not saved by aqt.")
    checkpoint.pop("trainer", None)  # The optimizer's state is most of the memory.
    run = Run(folder, "", None, "", {}, file, checkpoint, {}, {}, {}, [])
    for read in (_read_config, _read_metrics, _read_scores, _read_verdict):
        try:
            read(run)
        except InputError as error:
            run.problems.append(str(error))
    return run


def _read_config(run: Run) -> None:
    paths = [run.folder / name for name in (YAML_CONFIG, LAZY_CONFIG) if (run.folder / name).is_file()]
    if not paths:
        raise InputError(f"{run.folder} has no {YAML_CONFIG} or {LAZY_CONFIG}")
    if paths[0].is_symlink():  # The page is passed on, and the link may point to any private file.
        raise InputError(f"{paths[0]} is a symbolic link, and a report copies no file from outside its run")
    run.config_file = paths[0]
    run.config_text = read_text(run.config_file, limits.SETTINGS_BYTES)
    values = read_saved_config(run.config_file)
    for name, keys in _SETTINGS.items():
        for key in values.keys() & keys:
            run.settings[name] = values[key]


def _read_verdict(run: Run) -> None:
    # A run that was trained on has lost its thresholds, and the verdict is of its earlier model.
    if "thresholds" in run.checkpoint and (run.folder / VERDICT_FILE).is_file():
        run.verdict = Verdict.load(run.folder)


def _read_metrics(run: Run) -> None:
    metrics: dict[str, Series] = {}
    for _, line in text_lines(run.folder / "metrics.json", _LOG_BYTES):
        with suppress(ValueError, TypeError, LookupError, AttributeError):  # A killed run may leave half a line.
            values = json.loads(line)
            step = int(values.pop("iteration"))
            for key, value in values.items():
                if math.isfinite(value):
                    metrics.setdefault(key, {})[step] = value  # A resumed run's line replaces the earlier one.
    run.metrics = {key: dict(sorted(series.items())) for key, series in metrics.items()}


def _read_scores(run: Run) -> None:
    labels, images = run.settings.get("test") or [], run.settings.get("test_images") or []
    files = [run.folder / "results.json"]
    if len(labels) > 1 or not files[0].is_file():
        files = sorted(run.folder.glob("test[0-9]*_*/results.json"))
    for file in filter(Path.is_file, files):
        with reading(file):
            results, prefix = read_json(file, limits.SETTINGS_BYTES), ""
            if file.parent != run.folder:
                prefix = f"{file.parent.name}/"
            index = int(prefix.removeprefix("test").partition("_")[0] or 0)
            # Two sets may share their labels and differ in their images, as clear and foggy ones do.
            test_set = TestSet.resolved(results["dataset"], images[index] if index < len(images) else "")
            run.scores[test_set] = _scores(results, file.with_name(CURVES_FILE))
            run.score_keys[test_set] = f"{prefix}bbox/AP50"


def _scores(results: dict[str, Any], curves_file: Path) -> Scores:
    scores = Scores(int(results["images"]), float(results["bbox"]["AP50"]), {}, {}, {})
    for name, box_count in results["classes"].items():
        scores.by_class[name] = float(results["bbox"][f"AP50-{name}"])
        scores.boxes[name] = int(box_count)
    if curves_file.is_file():
        for name, curve in read_json(curves_file, limits.IMAGE_LABELS_BYTES)["precision"].items():
            scores.precision[name] = list(map(float, curve))
    return scores
