"""Detectors: one file or folder for each architecture, with its loss. They know nothing of adaptation.

Each registers itself with `register_detector`. docs/extending.md shows how to add one.
"""

import importlib
import pkgutil

from aqt.detectors.base import Detector, DetectorSettings
from aqt.detectors.registry import DETECTORS, register_detector
from aqt.detectors.targets import Targets
from aqt.layers.detections import Detections, best_detections
from aqt.layers.features import Features
from aqt.runtime.settings import setting

__all__ = [
    "DETECTORS",
    "Detections",
    "Detector",
    "DetectorSettings",
    "Features",
    "Targets",
    "best_detections",
    "register_detector",
    "setting",
]

# So that a new file in this folder needs no line elsewhere.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
