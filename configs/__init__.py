"""The recipes. Installed as `aqt.configs`, so that they are found by name."""
