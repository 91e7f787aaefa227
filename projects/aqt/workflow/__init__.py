"""The functions that `aqt` exports, one module for each command, and the plan that `aqt.adapt` makes and runs.

This file imports none of them, so that a command loads only what it needs.
"""
