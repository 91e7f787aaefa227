"""How a command ends on a user's mistake."""

import sys
from collections.abc import Callable
from typing import Any


def reporting_mistakes(function: Callable[[], Any]) -> None:
    """Call `function`. A mistake ends the process with status 1 and one message on standard error."""
    from aqt.errors import InputError

    try:
        function()
    except InputError as error:
        sys.exit(f"aqt: {error}")
