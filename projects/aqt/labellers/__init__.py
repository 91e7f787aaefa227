"""Labellers: images in, scored boxes out. Self-training takes its pseudo-labels from any of them."""

from aqt.labellers.base import Labeller
from aqt.labellers.detector import DetectorLabeller

__all__ = ["DetectorLabeller", "Labeller"]
