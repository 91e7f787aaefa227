"""Synthetic street scenes, clear and foggy, on which `aqt demo` and the tests train."""
