"""Self-training: an average of the weights, pseudo-labels, and a guard against collapse."""

from aqt.methods.self_training.self_training import SelfTraining

__all__ = ["SelfTraining"]
