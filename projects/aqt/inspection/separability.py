"""Measures how far apart two domains lie in a model's features.

Shapes: I images, N tokens an image, C channels.
"""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 5


class Separability(NamedTuple):
    """The accuracy with which a linear classifier tells the domains apart."""

    accuracy: float  # 0.5 is chance
    error: float  # the standard error over images


def separability(source: np.ndarray, target: np.ndarray) -> Separability:
    """How often a linear classifier names the domain of a token [I, N, C] from an image that it has not seen.

    Tokens of one image are alike, so the folds divide images: otherwise it would score by recognising the image.
    Both domains weigh the same.
    """
    tokens = np.concatenate((source, target)).astype(np.float64)
    is_target = np.arange(len(tokens)) >= len(source)
    accuracies = np.zeros(len(tokens))  # for each image
    folds = StratifiedKFold(min(_FOLDS, len(source), len(target)), shuffle=True, random_state=0)
    for fit, test in folds.split(tokens, is_target):
        # There are about as many tokens as channels, which needs a strong penalty.
        classifier = make_pipeline(StandardScaler(), RidgeClassifier(alpha=tokens.shape[2], class_weight="balanced"))
        classifier.fit(np.concatenate(tokens[fit]), is_target[fit].repeat(tokens.shape[1]))
        answers = classifier.predict(np.concatenate(tokens[test])).reshape(len(test), -1)
        accuracies[test] = (answers == is_target[test, None]).mean(axis=1)
    on_source, on_target = accuracies[~is_target], accuracies[is_target]
    variance = (on_source.var(ddof=1) / len(on_source) + on_target.var(ddof=1) / len(on_target)) / 4
    return Separability(float(on_source.mean() + on_target.mean()) / 2, float(np.sqrt(variance)))
