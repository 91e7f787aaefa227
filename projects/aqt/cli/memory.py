"""Tunes the memory allocator of a command's process."""


def tune_allocator() -> None:
    """Make forward passes on the CPU faster. It cannot be undone, so it is left to commands, which own the process."""
    from aqt.runtime.hardware import keep_freed_memory  # It imports PyTorch.

    keep_freed_memory()
