"""Draw detections side by side, the queries' attention, features by domain, or training batches."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .detector import add_device_argument, check_threshold

if TYPE_CHECKING:
    from aqt.visualization.figure import Figure
    from aqt.visualization.inspection import NamedModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(title="figures", required=True, metavar="FIGURE")

    def kind(name: str, draw: Callable, count: int, counted: str) -> argparse.ArgumentParser:
        own = kinds.add_parser(name, help=draw.__doc__, description=draw.__doc__)
        own.set_defaults(draw=draw)
        own.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
        own.add_argument("--count", type=int, default=count, metavar="N", help=f"{counted} (default: %(default)s)")
        return own

    detections = kind("detections", _detections, 8, "images")
    attention = kind("attention", _attention, 8, "images")
    features = kind("features", _features, 32, "images of each domain")
    batches = kind("batches", _batches, 4, "steps")
    for own in (detections, attention, features):
        many = "+" if own is not attention else 1
        own.add_argument("--weights", nargs=many, required=True, metavar="FILE")
        own.add_argument("--config-file", default="", metavar="FILE", help="for weights that aqt did not save")
        add_device_argument(own)
    for own in (detections, features):
        own.add_argument("--names", nargs="+", metavar="NAME", help="a title for each of the weights")
    for own in (detections, attention):
        own.add_argument("--images", default="", required=own is attention, metavar="PATH", help="a folder or a file")
        own.add_argument("--threshold", type=float, help="the lowest score drawn (default: as in predict)")
    detections.add_argument("--data", default="", help="labels, for the ground truth; --images is then their folder")
    detections.add_argument("--differ", type=int, metavar="M", help="of M images, take those where models differ most")
    features.add_argument("--source", required=True, metavar="DIR")
    features.add_argument("--target", required=True, metavar="DIR")
    batches.add_argument("--config-file", required=True, metavar="FILE", help="a recipe, or a run's config.yaml")
    batches.add_argument("--weights", default="", metavar="FILE", help="a checkpoint, for its pseudo-labels")
    batches.add_argument("opts", nargs=argparse.REMAINDER, help="overrides, as for aqt train")


def run(arguments: argparse.Namespace) -> None:
    from aqt.data.images.drawn_folders import drawing_into
    from aqt.runtime.destinations import check_empty
    from aqt.runtime.errors import InputError
    from aqt.runtime.hardware import keep_freed_memory
    from aqt.visualization.figure import save_figures

    given = vars(arguments)
    for name in ("count", "differ"):
        if given.get(name) is not None and given[name] < 1:
            raise InputError(f"--{name} must be 1 or more, not {given[name]}.")
    check_threshold(given.get("threshold"))
    check_empty(arguments.output)
    keep_freed_memory()
    figures = arguments.draw(arguments)
    with drawing_into(arguments.output):
        count = save_figures(figures, arguments.output)
    print(f"Wrote {count} picture{'s' * (count != 1)} to {arguments.output}")


def _detections(arguments: argparse.Namespace) -> "Iterable[Figure]":
    """Several models side by side, with the ground truth."""
    from aqt.data.catalog import load_labelled
    from aqt.runtime.errors import InputError
    from aqt.visualization.comparison import Comparison
    from aqt.visualization.inspection import pick

    if arguments.differ and len(arguments.weights) < 2:
        raise InputError("--differ needs two or more --weights.")
    if arguments.data:
        labelled = load_labelled(arguments.data, arguments.images, split="val")
        records, label_names = labelled.records, labelled.class_names
    elif arguments.images:
        records, label_names = [{"file_name": file} for file in _files(arguments.images)], []
    else:
        raise InputError("Give --images, or labels with --data.")
    comparison = Comparison(_models(arguments), label_names, arguments.threshold)
    if arguments.differ:
        return comparison.most_different(pick(records, arguments.differ), arguments.count)
    return map(comparison.figure, pick(records, arguments.count))


def _attention(arguments: argparse.Namespace) -> "Iterable[Figure]":
    """Where the space query looks in each layer, and which detections the instance query reads."""
    from aqt.runtime.errors import InputError
    from aqt.visualization.attention import attention_figure, has_attention
    from aqt.visualization.inspection import pick

    files, (named,) = _files(arguments.images), _models(arguments)
    if not has_attention(named.model):
        raise InputError(f"{arguments.weights[0]} has no space or instance query. Give an adapted run's checkpoint.")
    return (attention_figure(named, file, arguments.threshold) for file in pick(files, arguments.count))


def _features(arguments: argparse.Namespace) -> "Iterable[Figure]":
    """t-SNE of backbone, encoder and decoder features by domain, with their measured separability."""
    from aqt.visualization.embeddings import features_figure, survey

    source, target = _files(arguments.source), _files(arguments.target)
    return [features_figure(survey(_models(arguments), source, target, arguments.count))]


def _batches(arguments: argparse.Namespace) -> "Iterable[Figure]":
    """Training batches as the model gets them: augmented, padded, with labels and pseudo-labels."""
    from aqt.config import get_config
    from aqt.engine.preview import batch_figures

    return batch_figures(get_config(arguments.config_file, arguments.opts), arguments.weights, arguments.count)


def _files(images: str) -> list[str]:
    from aqt.data.catalog import list_images

    return [images] if Path(images).is_file() else list_images(images)


def _models(arguments: argparse.Namespace) -> "list[NamedModel]":
    from aqt.checkpoint import read_checkpoint
    from aqt.config import get_config
    from aqt.engine.building import as_tree
    from aqt.runtime.errors import InputError
    from aqt.runtime.hardware import checked_device, default_device
    from aqt.visualization.inspection import NamedModel, described

    names = vars(arguments).get("names") or ["/".join(Path(weights).parts[-2:]) for weights in arguments.weights]
    if len(names) != len(arguments.weights):
        raise InputError(f"There are {len(arguments.weights)} --weights, but {len(names)} --names.")
    device, models = checked_device(arguments.device or default_device()), []
    for name, weights in zip(names, arguments.weights, strict=True):
        checkpoint = read_checkpoint(weights)
        if arguments.config_file and "architecture" not in checkpoint:
            checkpoint = described(checkpoint, as_tree(get_config(arguments.config_file)), weights)
        models.append(NamedModel.from_checkpoint(name, checkpoint, weights, device))
    return models
