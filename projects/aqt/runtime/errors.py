"""The error that users can fix."""


class InputError(ValueError):
    """A wrong setting, file or argument. Commands print its message without a traceback."""
