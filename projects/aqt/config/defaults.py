"""Collects the declared settings, and makes Detectron2's config from them.

The defaults are the paper's detector and schedule, with no adaptation.
"""

from copy import copy

from detectron2.config import CfgNode, get_cfg

from aqt.config import settings
from aqt.data.transforms.views import ViewSettings
from aqt.detectors.registry import DETECTORS, detector_entry
from aqt.meta_arch.adaptive_detector import ModelSettings
from aqt.methods.self_training.self_training import SelfTrainingSettings
from aqt.runtime.hardware import default_device
from aqt.runtime.settings import Setting, Settings, settings_taken_by
from aqt.solver.optimizer import OptimizerSettings
from aqt.solver.schedule import ScheduleSettings

DETECTOR_NAME = "MODEL.DETECTOR.NAME"
_GROUPS: tuple[type[Settings], ...] = (
    *(settings.SwitchSettings, ModelSettings, settings.BackboneSettings, settings.AlignmentSettings),
    *(SelfTrainingSettings, settings.DataSettings, settings.InputSettings, ViewSettings),
    *(settings.TrainSettings, OptimizerSettings, ScheduleSettings),
)


def detector_settings(name: str) -> dict[str, Setting]:
    """The settings of a registered detector and of its loss, by YAML key."""
    entry = detector_entry(name)
    declared = settings_taken_by(entry.detector) + (settings_taken_by(entry.loss) if entry.loss else [])
    return {setting.key: setting for setting in declared}


def declared_settings(detector: str = "") -> dict[str, Setting]:
    """Every setting by its YAML key. Where detectors share a key, it is that of `detector`, or of the default one."""
    declared = {setting.key: setting for group in _GROUPS for setting in group.declared()}
    for name in (declared[DETECTOR_NAME].default, *DETECTORS):
        for key, setting in detector_settings(name).items():
            declared.setdefault(key, setting)
    return declared | detector_settings(detector) if detector else declared


def add_aqt_config(cfg: CfgNode) -> None:
    """Add aqt's keys to a Detectron2 config, and give the keys that both use aqt's defaults."""
    for key, setting in declared_settings().items():
        *sections, name = key.split(".")
        node = cfg
        for section in sections:
            node = node.setdefault(section, CfgNode())
        node[name] = copy(setting.default)
    cfg.MODEL.DEVICE = default_device()
    # aqt always works so. Saying it makes Detectron2's own loaders do the same.
    cfg.INPUT.FORMAT = "RGB"
    cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS = False


def default_config() -> CfgNode:
    """A new Detectron2 config with aqt's keys and defaults."""
    cfg = get_cfg()
    add_aqt_config(cfg)
    return cfg
