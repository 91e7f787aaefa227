"""A light dense head on a frozen DINOv2 or DINOv3."""

from aqt.detectors.frozen_dino.model import FrozenDINO

__all__ = ["FrozenDINO"]
