"""The detectors that a run compares, and what each finds in the images that training did not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from omegaconf import DictConfig

from aqt.checkpoint.building import build_detector
from aqt.crosscheck.detecting import Found, SetDetector
from aqt.crosscheck.images import ImageSet
from aqt.data.transforms.augmentation import Mapper
from aqt.detectors import Detector
from aqt.engine.building import feature_cache
from aqt.meta_arch.partner import Partner, class_numbers, renumbered
from aqt.runtime.hardware import checked_device, choose_precision


class Sets[Each](NamedTuple):
    """Something for each of the three sets of images. Any set may be empty."""

    source: Each  # held out, labelled, and restyled to look like the target
    target: Each  # held out, without labels
    val: Each  # labelled target images, which choose nothing


@dataclass(frozen=True)
class Contender:
    """A detector's findings, with classes numbered as in the run."""

    name: str
    found: Sets[Found]
    known_classes: list[bool]  # which of the run's classes it can find
    default_threshold: float
    families: frozenset[type]  # the class of its detector, and of any partner


class Contest:
    """Runs detectors on the same images, on the device and in the precision of the run's config."""

    def __init__(self, tree: DictConfig, images: Sets[ImageSet], class_names: Sequence[str]) -> None:
        self.images, self.class_names = images, list(class_names)
        self.device = checked_device(tree.train.device)
        self.precision = choose_precision(tree.train.precision, self.device)
        self.may_use_int8, self.cache = tree.train.precision == "auto", feature_cache(tree)

    def enter(self, name: str, checkpoint: dict[str, Any], origin: str) -> Contender:
        """What a checkpoint finds, as `aqt predict` would run it."""
        model, mapper = build_detector(checkpoint, origin, self.device)
        mapper.other_sizes.clear()
        model.detector.may_use_int8 = self.may_use_int8
        found = self._run(name, model.detector, mapper, model.settings.detections_per_image)
        families = frozenset({type(model.detector)})
        if model.partner:
            partner = self.enter_partner(f"{name}'s partner", model.partner)
            found, families = fused(model.partner, found, partner.found), families | partner.families
        numbers = torch.tensor(class_numbers(model.class_names, self.class_names))
        found = Sets(*([renumbered(image, numbers) for image in each] for each in found))
        known = [number in numbers for number in range(len(self.class_names))]
        return Contender(name, found, known, model.detector.default_threshold, families)

    def enter_partner(self, name: str, partner: Partner) -> Contender:
        """What a partner finds alone. It leaves the partner on the CPU."""
        found = self._run(name, partner.detector, partner.mapper, partner.count)
        partner.cpu()
        found = Sets(*([partner.translate(image) for image in each] for each in found))
        return Contender(
            name, found, partner.known_classes, Detector.default_threshold, frozenset({type(partner.detector)})
        )

    def _run(self, name: str, detector: Detector, mapper: Mapper, count: int) -> Sets[Found]:
        detector.feature_cache = self.cache
        detect = SetDetector(name, detector, mapper, count=count, precision=self.precision, cache=self.cache)
        return Sets(*map(detect, self.images))


def fused(partner: Partner, models: Sets[Found], partners: Sets[Found]) -> Sets[Found]:
    """What a model and its partner find together, with the partner's present shares."""
    sets = [list(map(partner.fuse, first, second)) for first, second in zip(models, partners, strict=True)]
    return Sets(*sets)
