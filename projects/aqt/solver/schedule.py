"""The schedule of the learning rate."""

from typing import Any

from fvcore.common.param_scheduler import ParamScheduler

from aqt.runtime.settings import Settings, setting, with_settings


def to_step(step_or_share: float, max_iter: int) -> int:
    """The step that a setting stands for: a value below 1 is a share of the run's `max_iter` steps."""
    return round(step_or_share * max_iter if step_or_share < 1 else step_or_share)


class ScheduleSettings(Settings, section="SOLVER", node="lr_multiplier"):
    """The settings of `StepSchedule`."""

    drops: tuple = setting(
        (0.8,), "the steps, or shares of the run, at which the learning rate drops", key="SOLVER.STEPS"
    )
    gamma: float = setting(0.1, "the factor of each drop")
    warmup_iters: int = setting(0, "the steps of a linear warm-up")
    warmup_factor: float = setting(0.001, "the factor on the learning rate at the start of the warm-up")


@with_settings(ScheduleSettings)
class StepSchedule(ParamScheduler):
    """A factor on the learning rate that rises linearly to 1, and then falls at given steps."""

    def __init__(self, *, max_iter: int, **settings: Any) -> None:
        self.settings = ScheduleSettings(**settings)
        self.max_iter = max_iter
        self.drops = [to_step(drop, max_iter) for drop in self.settings.drops]

    def __call__(self, where: float) -> float:
        """The factor after the share `where` of the run."""
        settings, step = self.settings, round(where * self.max_iter)
        progress = min(step / settings.warmup_iters, 1) if settings.warmup_iters else 1
        warmup = progress + (1 - progress) * settings.warmup_factor
        drops_passed = sum(step >= drop for drop in self.drops)
        return warmup * settings.gamma**drops_passed
