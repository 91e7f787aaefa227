"""The detectors that a recipe, a checkpoint or a hub model can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import nn

from aqt.detectors.base import Detector, DetectorSettings
from aqt.detectors.conversion import TransformersConverter
from aqt.runtime.errors import InputError


@dataclass(frozen=True)
class DetectorEntry:
    """How to build one kind of detector. `register_detector` explains the fields."""

    detector: type[Detector]
    loss: type[nn.Module] | None
    recipe: str
    from_transformers: Mapping[str, TransformersConverter]


DETECTORS: dict[str, DetectorEntry] = {}


def register_detector[Kind: type[Detector]](
    name: str,
    settings: type[DetectorSettings] = DetectorSettings,
    *,
    loss: type[nn.Module] | None = None,
    recipe: str = "",
    from_transformers: Mapping[str, TransformersConverter] | None = None,
) -> Callable[[Kind], Kind]:
    """A class decorator that makes a `Detector` known to recipes, checkpoints and every command.

    If the class's constructor has a `backbone` argument, it gets the backbone that the recipe describes.

    Args:
        name: its `MODEL.DETECTOR.NAME`. Checkpoints hold this name and those of the settings, so keep them.
        settings: the fields become keys of `MODEL.DETECTOR`, and the constructor's `**settings`.
        loss: a module to build from `MODEL.LOSS`, in place of a `loss_terms` method. Mark it `with_settings`.
        recipe: a packaged recipe that builds this detector, for messages.
        from_transformers: for each `model_type` of transformers that the detector reads, a function that converts
            such a model. Its folder or hub name then works wherever weights are given. The function gets the parsed
            config.json and the saved weights, and returns the YAML keys that build the same detector, such as
            `{"MODEL.DETECTOR.WIDTH": 256}`, and that detector's state dict. It raises ValueError for a variant
            that it cannot build. The state dict may hold the backbone alone. aqt itself
            reads the class names and the image processor's settings.
    """
    converters = dict(from_transformers or {})

    def register(detector: Kind) -> Kind:
        taken_by = DETECTORS[name].detector if name in DETECTORS else detector
        if taken_by.__qualname__ != detector.__qualname__:  # A notebook may define the same class again.
            raise ValueError(f"The detector name {name} is taken by {taken_by.__module__}.{taken_by.__qualname__}.")
        for model_type, reader in transformers_model_types().items():
            if model_type in converters and reader != name:
                raise ValueError(f"The detector {reader} reads the model type {model_type} already.")
        detector.settings_class = settings
        DETECTORS[name] = DetectorEntry(detector, loss, recipe, converters)
        return detector

    return register


def detector_entry(name: str) -> DetectorEntry:
    """The entry of `MODEL.DETECTOR.NAME`, or an `InputError` that lists the registered names."""
    if name not in DETECTORS:
        raise InputError(f"MODEL.DETECTOR.NAME is {name!r}. Use one of: {', '.join(DETECTORS)}.")
    return DETECTORS[name]


def transformers_model_types() -> dict[str, str]:
    """Map each `model_type` of transformers that a registered detector reads to the name of that detector."""
    readers: dict[str, str] = {}
    for name, entry in DETECTORS.items():
        readers |= dict.fromkeys(entry.from_transformers, name)
    return readers


def registered_name(detector: type) -> str:
    """The name under which exactly this class is registered, or ""."""
    for name, entry in DETECTORS.items():
        if entry.detector is detector:
            return name
    return ""
