"""Fits a plan to the time that the user allows."""

from bisect import bisect_right
from collections.abc import Callable

from aqt.runtime.errors import InputError

LEAST_STEPS, MOST_STEPS = 20, 50_000
# Starting, reading the data, building models, saving and the report, in seconds.
OVERHEAD = 45


def most_steps(seconds: float, seconds_of: Callable[[int], float]) -> int:
    """The most steps, in tens, whose plan fits into `seconds`; or 0. `seconds_of` estimates the plan of some steps."""
    lengths = range(LEAST_STEPS, MOST_STEPS + 1, 10)
    fitting = bisect_right(lengths, seconds - OVERHEAD, key=seconds_of)
    return lengths[fitting - 1] if fitting else 0


def too_little_time(seconds_of: Callable[[int], float]) -> InputError:
    """The error for a budget into which no plan fits."""
    least = OVERHEAD + seconds_of(LEAST_STEPS)
    return InputError(f"--time is too short. On this machine, the shortest plan takes about {least:.0f} seconds.")
