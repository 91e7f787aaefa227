"""What every function that `aqt` exports promises its caller."""

from collections.abc import Callable
from functools import wraps

import torch

from aqt.runtime.file_errors import file_errors_as_input_errors
from aqt.runtime.process_state import keeping_process_state


def public_function[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make `function` restore the caller's global state, and raise `InputError` on a full disk or a forbidden path.

    It also turns gradients on while `function` runs, since a notebook may have turned them off.
    """

    @wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with keeping_process_state(), file_errors_as_input_errors(), torch.inference_mode(False), torch.enable_grad():
            return function(*args, **kwargs)

    return guarded
