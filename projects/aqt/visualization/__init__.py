"""Draws boxes, attention maps, features and batches. It runs no model: `aqt.inspection` does that for it."""
