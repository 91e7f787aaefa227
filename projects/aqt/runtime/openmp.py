"""Imports PyTorch so that its threads do not fight with other programs for the cores."""

import os
from importlib import import_module

# An idle thread of GNU's OpenMP spins 300,000 times before it sleeps. On a machine with more busy threads than cores,
# each operator then waits for a thread that a spinning one keeps from running, and a step takes many times as long.
_SPIN_COUNT = "10000"


def import_torch() -> None:
    """Import PyTorch with a short spin, unless the user has chosen one. The environment stays as it was."""
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        import_module("torch")
        return
    os.environ["GOMP_SPINCOUNT"] = _SPIN_COUNT  # It is read once, as the library loads.
    try:
        import_module("torch")
    finally:
        del os.environ["GOMP_SPINCOUNT"]
