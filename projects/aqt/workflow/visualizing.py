"""The functions behind `aqt visualize`. Each writes PNG files into a new or empty folder, and returns their paths."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from aqt.checkpoint import read_checkpoint
from aqt.config import get_config
from aqt.data.catalog import list_images, load_labelled
from aqt.data.images.drawn_folders import drawing_into
from aqt.engine.building import as_tree
from aqt.inspection.attention import attention_figure, has_attention
from aqt.inspection.batches import batch_figures
from aqt.inspection.comparison import Comparison
from aqt.inspection.models import NamedModel, with_recipe_metadata
from aqt.inspection.sampling import random_subset
from aqt.runtime.destinations import check_empty
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device, default_device
from aqt.visualization.figure import Figure, save_figures
from aqt.workflow.arguments import (
    AnyPath,
    OneOrMorePaths,
    as_list,
    checked_path,
    optional_path_text,
    optional_text,
    path_text,
    path_texts,
    score_threshold,
    whole_number,
)
from aqt.workflow.overrides import Overrides, override_list
from aqt.workflow.public import public_function


@public_function
def visualize_detections(
    weights: OneOrMorePaths,
    *,
    output: AnyPath,
    images: AnyPath | None = None,
    data: AnyPath | None = None,
    names: str | Sequence[str] | None = None,
    count: int = 8,
    differ: int | None = None,
    threshold: float | None = None,
    config_file: AnyPath | None = None,
    device: str | None = None,
) -> list[Path]:
    """Draw several models' detections side by side, with the ground truth, and return the pictures' paths.

    Args:
        weights: one checkpoint or several.
        output: a new or empty folder.
        images: a folder or one file. With `data`, the folder of its images.
        data: labels, for the ground truth.
        names: a title for each of the weights.
        count: how many images are drawn.
        differ: run this many images, and draw those in which the models differ most.
        threshold: the lowest score that is drawn. By default that of `aqt.predict`.
        config_file: the recipe of weights that aqt did not save.
        device: "cpu" or "cuda". By default a GPU if there is one.
    """
    count, threshold, folder = whole_number(count, "--count"), score_threshold(threshold), _empty_folder(output)
    weight_files = path_texts(weights, "--weights")
    images, data = optional_path_text(images, "--images"), optional_path_text(data, "--data")
    if differ is not None:
        differ = whole_number(differ, "--differ")
        if len(weight_files) < 2:
            raise InputError("--differ needs two or more --weights.")
    if data:
        labelled = load_labelled(data, images, split="val")
        records, label_names = labelled.records, labelled.class_names
    elif images:
        records, label_names = [{"file_name": file} for file in _image_files(images, "--images")], []
    else:
        raise InputError("Give --images, or labels with --data.")
    comparison = Comparison(_load_models(weight_files, names, config_file, device), label_names, threshold)
    if differ:
        return _save(comparison.most_different(random_subset(records, differ), count), folder)
    return _save(map(comparison.figure, random_subset(records, count)), folder)


@public_function
def visualize_attention(
    weights: AnyPath,
    *,
    images: AnyPath,
    output: AnyPath,
    count: int = 8,
    threshold: float | None = None,
    config_file: AnyPath | None = None,
    device: str | None = None,
) -> list[Path]:
    """Draw where the space and instance queries look, and return the pictures' paths.

    Args:
        weights: an adapted run's checkpoint.
        images: a folder or one file.
        output: a new or empty folder.
        count: how many images are drawn.
        threshold: an object query that scores less is drawn as "no object". By default that of `aqt.predict`.
        config_file: the recipe of weights that aqt did not save.
        device: "cpu" or "cuda". By default a GPU if there is one.
    """
    count, threshold, folder = whole_number(count, "--count"), score_threshold(threshold), _empty_folder(output)
    files = random_subset(_image_files(images, "--images"), count)
    (named,) = _load_models([path_text(weights, "--weights")], None, config_file, device)
    if not has_attention(named.model):
        raise InputError(f"{weights} has no space or instance query. Give an adapted run's checkpoint.")
    return _save((attention_figure(named, file, threshold) for file in files), folder)


@public_function
def visualize_features(
    weights: OneOrMorePaths,
    *,
    source: AnyPath,
    target: AnyPath,
    output: AnyPath,
    names: str | Sequence[str] | None = None,
    count: int = 32,
    config_file: AnyPath | None = None,
    device: str | None = None,
) -> list[Path]:
    """Draw t-SNE plots of each model's features by domain, with their separability, and return the picture's path.

    Args:
        weights: one checkpoint or several.
        source: a folder of source images.
        target: a folder of target images.
        output: a new or empty folder.
        names: a title for each of the weights.
        count: how many images of each domain are used.
        config_file: the recipe of weights that aqt did not save.
        device: "cpu" or "cuda". By default a GPU if there is one.
    """
    # Only this figure needs scikit-learn, which is slow to import.
    from aqt.inspection.features import features_figure, sample_features

    count, folder = whole_number(count, "--count"), _empty_folder(output)
    source_files, target_files = _image_files(source, "--source"), _image_files(target, "--target")
    models = _load_models(path_texts(weights, "--weights"), names, config_file, device)
    return _save([features_figure(sample_features(models, source_files, target_files, count))], folder)


@public_function
def visualize_batches(
    config_file: AnyPath,
    *,
    output: AnyPath,
    weights: AnyPath | None = None,
    count: int = 4,
    overrides: Overrides = None,
) -> list[Path]:
    """Draw training batches as the model gets them, with labels and pseudo-labels, and return the pictures' paths.

    Args:
        config_file: a recipe, or a run's config.yaml.
        output: a new or empty folder.
        weights: a checkpoint, for its pseudo-labels.
        count: how many steps are drawn.
        overrides: config keys and values, as for `aqt.train`.
    """
    count, folder = whole_number(count, "--count"), _empty_folder(output)
    recipe = path_text(config_file, "--config-file")
    cfg = get_config(recipe, override_list(overrides, recipe))
    return _save(batch_figures(cfg, optional_path_text(weights, "--weights"), count), folder)


def _empty_folder(output: object) -> Path:
    folder = checked_path(output, "--output")
    check_empty(folder)
    return folder


def _save(figures: Iterable[Figure], folder: Path) -> list[Path]:
    with drawing_into(folder):
        return save_figures(figures, folder)


def _image_files(images: object, flag: str) -> list[str]:
    path = path_text(images, flag)
    if Path(path).is_file():
        return [path]
    return list_images(path)


def _load_models(weight_files: list[str], names: object, config_file: object, device: object) -> list[NamedModel]:
    titles = as_list(names) or ["/".join(Path(weights).parts[-2:]) for weights in weight_files]
    if len(titles) != len(weight_files):
        raise InputError(f"There are {len(weight_files)} --weights, but {len(titles)} --names.")
    recipe = optional_path_text(config_file, "--config-file")
    chosen_device = checked_device(optional_text(device) or default_device())
    models = []
    for title, weights in zip(titles, weight_files, strict=True):
        checkpoint = read_checkpoint(weights)
        if recipe and "architecture" not in checkpoint:
            checkpoint = with_recipe_metadata(checkpoint, as_tree(get_config(recipe)), weights)
        models.append(NamedModel.from_checkpoint(str(title), checkpoint, weights, chosen_device))
    return models
