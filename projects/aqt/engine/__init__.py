"""Training and evaluation on Detectron2's engine."""

from aqt.engine.launch import launch
from aqt.engine.run import run_evaluation, run_training
from aqt.engine.trainer import Trainer

__all__ = ["Trainer", "launch", "run_evaluation", "run_training"]
