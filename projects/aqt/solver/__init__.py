"""The optimizer and the schedule of its learning rate."""

from aqt.solver.optimizer import build_optimizer
from aqt.solver.schedule import StepSchedule, to_step

__all__ = ["StepSchedule", "build_optimizer", "to_step"]
