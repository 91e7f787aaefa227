"""Backbones, for the detectors that take one as a part."""
