"""Translates the settings of transformers' DETR image processors into aqt's. Only their JSON file is read."""

from pathlib import Path
from typing import Any

from PIL.Image import Resampling

from aqt.checkpoint.location import locate_beside
from aqt.runtime import limits
from aqt.runtime.text_files import read_json

# What transformers takes where a setting is absent or null.
_DEFAULTS = {
    "do_resize": True,
    "size": {"shortest_edge": 800, "longest_edge": 1333},
    "resample": int(Resampling.BILINEAR),
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}


def locate_processor(origin: str) -> Path | None:
    """The file with the image processor's settings of a folder or hub model, if it has one."""
    return locate_beside(origin, "preprocessor_config.json") or locate_beside(origin, "processor_config.json")


def read_processor(file: Path | None) -> dict[str, Any]:
    """Read an image processor's settings, and fill in transformers' defaults. None gives only the defaults."""
    saved = read_json(file, limits.SETTINGS_BYTES) if file else {}
    saved = saved.get("image_processor", saved)  # processor_config.json holds them as a section.
    stated = {key: value for key, value in saved.items() if value is not None}
    return _DEFAULTS | stated | {"max_size": saved.get("max_size", 1333)}  # Only here is null a value: no limit.


def normalisation(processor: dict[str, Any]) -> dict[str, list[float]]:
    """The config keys of the mean and the deviation, which aqt applies to values in 0..255."""
    factor = processor["rescale_factor"] if processor["do_rescale"] else 1
    mean, deviation = 0, 1
    if processor["do_normalize"]:
        mean, deviation = processor["image_mean"], processor["image_std"]
    return {"MODEL.PIXEL_MEAN": _per_channel(mean, factor), "MODEL.PIXEL_STD": _per_channel(deviation, factor)}


def _per_channel(values: float | list[float], factor: float) -> list[float]:
    """Divide a statistic by `factor`. A single number stands for all three channels."""
    if not isinstance(values, list):
        values = [values]
    if len(values) == 1:
        values = values * 3
    return [value / factor for value in values]


def resize_steps(processor: dict[str, Any]) -> list[dict[str, Any]]:
    """The processor's resize as a list of augmentations, in the form of a checkpoint's `preprocessing`."""
    if not processor["do_resize"]:
        return []
    size = processor["size"]
    if isinstance(size, int):
        size = {"shortest_edge": size, "longest_edge": processor["max_size"]}
    elif isinstance(size, list):
        size = {"height": size[0], "width": size[1]}

    match size:
        case {"shortest_edge": int(short), **others} if short > 0:
            step = {"_target_": "ResizeByEdges", "short_side": short, "max_size": others.get("longest_edge") or 0}
        case {"max_height": int(height), "max_width": int(width)} if min(height, width) > 0:
            step = {"_target_": "ResizeToFit", "height": height, "width": width}
        case {"height": int(height), "width": int(width)} if min(height, width) > 0:
            step = {"_target_": "ResizeExactly", "height": height, "width": width}
        case _:
            raise ValueError(f"size is {size}, but needs shortest_edge, max_height and max_width, or height and width")
    return [step | {"interp": int(Resampling(processor["resample"]))}]
