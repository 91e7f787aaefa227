"""Tunes the memory allocator of a command's process."""

from aqt.runtime.openmp import import_torch


def tune_allocator() -> None:
    """Make forward passes on the CPU faster. It cannot be undone, so it is left to commands, which own the process."""
    import_torch()
    from aqt.runtime.hardware import keep_freed_memory  # Only now, since it imports PyTorch.

    keep_freed_memory()
