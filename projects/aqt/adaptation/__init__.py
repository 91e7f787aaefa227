"""Adapters: each maps a detector's `Features` and the images' domains to a loss. They need torch alone."""

from aqt.adaptation.alignment import Alignment, BackboneAlignment, InstanceAlignment, SpaceAlignment
from aqt.adaptation.channel import ChannelAlignment

__all__ = ["Alignment", "BackboneAlignment", "ChannelAlignment", "InstanceAlignment", "SpaceAlignment"]
