"""Checks that a checkpoint's entries have the types that its readers rely on. docs/checkpoints.md lists them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from aqt.runtime.errors import InputError

# A form is a type, a list that holds its items' form, or a dict of its entries' forms.
# In a dict, a key that ends in "?" is optional, and "*" stands for every key.
_TENSORS = {"*": torch.Tensor}
_SELF_TRAINING = {
    "steps": int,
    "student": _TENSORS,
    "tallies": _TENSORS,
    "health": {"*": int | float},
    "last_sound": _TENSORS,
}
_ADAM_STATE = {"step": torch.Tensor | int | float, "exp_avg": torch.Tensor, "exp_avg_sq": torch.Tensor}
_TRAINER = {
    "iteration": int,
    "seed": int,
    "optimizer": {"*": dict},
    "scaler": {"*": int | float},
    "skipped_steps?": int,
    "teaching?": dict,
}
_ARCHITECTURE = {
    "_target_": str,
    "detector": dict,
    "adapters": {"*": {"_target_": str}},
    "class_names": [str],
}
_BY_CLASS = {"*": int | float}  # each from 0 to 1
_START = {"setting": int | float, "step": int}
_CHECKPOINT = {
    "aqt_format?": int,
    "class_names?": [str],
    "architecture?": _ARCHITECTURE,
    "preprocessing?": {"_target_": str},
    "iteration?": int,
    "trainer?": _TRAINER,
    "started_from?": str,
    "starts?": {"burn_in": _START, "views_start": _START},
    "stopped?": str,
    "thresholds?": _BY_CLASS,
    "partner?": {"model": _TENSORS, "architecture": dict, "score_shares": _BY_CLASS, "corner_shares": _BY_CLASS},
}
# A file that has the first entry needs the others.
_COMPANIONS = {"architecture": ("class_names", "preprocessing"), "trainer": ("class_names", "iteration")}
_NUMBER_TYPES = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)


def check_structure(checkpoint: dict[str, Any], origin: str) -> None:
    """Raise an `InputError` that names the first entry that is missing, of a wrong type, or not finite."""
    with explain_damaged_checkpoint(origin):
        for name, tensor in checkpoint["model"].items():
            _check_tensor(tensor, f"the weight {name}")
        _check_form(checkpoint, _CHECKPOINT, "")
        for key, companions in _COMPANIONS.items():
            if key in checkpoint:
                _check_form(checkpoint, dict.fromkeys(companions, object), "")
        if "trainer" in checkpoint:
            _check_trainer(checkpoint["trainer"], checkpoint["model"])
        by_class = [checkpoint.get("thresholds", {})]
        if "partner" in checkpoint:
            partner = checkpoint["partner"]
            check_structure(partner, origin)
            by_class += [partner["score_shares"], partner["corner_shares"]]
        if not all(0 <= value <= 1 for value in tree_leaves(by_class)):
            raise ValueError("a threshold or a partner's share is not from 0 to 1")


@contextmanager
def explain_damaged_checkpoint(origin: str) -> Iterator[None]:
    """Turn the errors that a checkpoint's wrong values cause, as they are put to use, into one `InputError`."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        if isinstance(error, KeyError):
            reason = f"{error} is missing or unknown"
        raise InputError(f"{origin} is a damaged checkpoint: {reason[:300] or type(error).__name__}") from None


def _check_form(value: Any, form: Any, place: str) -> None:
    """Check `value` against `form`, recursively. `place` is the dotted key at which the checkpoint holds it."""
    kind: Any = type(form) if isinstance(form, list | dict) else form
    if not (isinstance(value, kind) or (kind is list and isinstance(value, tuple))):
        wanted = kind.__name__ if isinstance(kind, type) else kind
        raise TypeError(f"{place} is of type {type(value).__name__}, not {wanted}")
    if isinstance(form, list):
        for index, item in enumerate(value):
            _check_form(item, form[0], f"{place}[{index}]")
    elif isinstance(form, dict):
        if "*" in form:
            form = dict.fromkeys(map(str, value), form["*"])
        for key, entry_form in form.items():
            name = key.removesuffix("?")
            entry_place = f"{place}.{name}".removeprefix(".")
            if name in value:
                _check_form(value[name], entry_form, entry_place)
            elif name == key:
                raise ValueError(f"{entry_place} is missing")


def _check_tensor(tensor: torch.Tensor, name: str) -> None:
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested or tensor.dtype not in _NUMBER_TYPES:
        raise TypeError(f"{name} is no dense tensor of real numbers")
    if not tensor.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity")


def _check_trainer(trainer: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
    """Check the state that resumes a run. The optimizer itself would notice a wrong one only in its next step."""
    if trainer["iteration"] < -1 or not 0 <= trainer["seed"] < 2**64:
        raise ValueError("trainer.iteration or trainer.seed is out of range")
    if trainer.get("teaching"):
        _check_form(trainer["teaching"], _SELF_TRAINING, "trainer.teaching")
        student_shapes = {f"detector.{name}": value.shape for name, value in trainer["teaching"]["student"].items()}
        teacher_shapes = {name: value.shape for name, value in weights.items() if name.startswith("detector.")}
        if student_shapes != teacher_shapes:
            raise ValueError("trainer.teaching.student is another model than its teacher")
    for name, state in trainer["optimizer"].items():
        # This is AdamW's state. A LazyConfig may choose another optimizer, whose state has other keys.
        if "exp_avg" in state and "exp_avg_sq" in state:
            _check_form(state, _ADAM_STATE, f"trainer.optimizer.{name}")
            if not state["exp_avg"].shape == state["exp_avg_sq"].shape == weights[name].shape:
                raise ValueError(f"trainer.optimizer.{name} has another shape than its weight")
    for leaf in tree_leaves([trainer["optimizer"], trainer.get("teaching", {}).get("student")]):
        if isinstance(leaf, torch.Tensor):
            _check_tensor(leaf, "the trainer's state")
