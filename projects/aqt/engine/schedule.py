"""Works out the steps at which a run's alignment, teacher and strong views start."""

from typing import Any

from omegaconf import DictConfig

from aqt.config.method_parts import MethodParts
from aqt.runtime.errors import InputError
from aqt.solver import to_step

_YAML_KEYS = {"burn_in": "SOLVER.BURN_IN", "views_start": "INPUT.STRONG.START"}

# For "burn_in" and "views_start": the "setting" as it was given, and the "step" that it stands for in this run.
Starts = dict[str, dict[str, Any]]


def phase_starts(tree: DictConfig, checkpoint: dict[str, Any] | None = None) -> Starts:
    """Turn the burn-in and the start of the strong views into steps. Checkpoints keep the result.

    Either setting may be a share of the run. If `checkpoint` is past such a start, it stays at its step, so that
    making a run longer does not switch a method off again.
    """
    starts = {}
    for name in _YAML_KEYS:
        setting = tree.train[name]
        step = to_step(setting, tree.train.max_iter)
        if checkpoint:
            step = _start_on_resume(name, setting, step, checkpoint)
        starts[name] = {"setting": setting, "step": step}
    return starts


def _start_on_resume(name: str, setting: float, step: int, checkpoint: dict[str, Any]) -> int:
    steps_done = checkpoint["iteration"] + 1
    if "starts" not in checkpoint:  # Up to 0.3.1, only the teacher's age shows where the burn-in ended.
        teacher_steps = checkpoint["trainer"].get("teaching", {}).get("steps", 0)
        if name == "burn_in" and setting < 1 and teacher_steps and step > steps_done:
            return steps_done - teacher_steps
        return step
    saved = checkpoint["starts"][name]
    if saved["step"] >= steps_done:  # It has not started, and cannot start in the past.
        return max(step, steps_done)
    return saved["step"] if saved["setting"] == setting else step


def check_methods_start(tree: DictConfig, starts: Starts) -> None:
    """Refuse a schedule that ends before a method that the config asks for has started."""
    parts, max_iter = MethodParts.from_config(tree.model, tree.train), tree.train.max_iter
    after_burn_in = []
    if parts.alignment:
        after_burn_in.append("alignment")
    if parts.averaging:
        after_burn_in.append("the teacher")
    _check_start(after_burn_in, "burn_in", starts, max_iter)
    if parts.strong_views:
        _check_start(["the strong views"], "views_start", starts, max_iter)


def _check_start(methods: list[str], name: str, starts: Starts, max_iter: int) -> None:
    start = starts[name]
    if methods and start["step"] >= max_iter:
        raise InputError(
            f"{_YAML_KEYS[name]} (train.{name} in a LazyConfig) is {start['setting']:.10g}, so "
            f"{' and '.join(methods)} would never start: that is after {start['step']} step(s), and the run has "
            f"{max_iter}. Make the run longer, or lower that setting. A value below 1 is a share of the run."
        )
