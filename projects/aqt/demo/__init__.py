"""Adaptation on synthetic street scenes, with nothing to download but a backbone."""
