"""Counts the CPU cores, which limit how many processes are worth starting."""

import os


def usable_cores() -> int:
    """The number of cores that this process may use. A cluster's scheduler may allow fewer than there are."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
