"""Samples a model's features in both domains, to show how far apart the domains lie.

Shapes: I images, N tokens an image, C channels.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from detectron2.structures import Instances
from torch import Tensor

from aqt.inspection.models import Inspection, NamedModel
from aqt.inspection.sampling import random_subset
from aqt.inspection.separability import separability
from aqt.runtime.errors import InputError
from aqt.visualization.embeddings import embedding_plot
from aqt.visualization.figure import Figure, Panel

LEAST_IMAGES = 2  # of each domain: one to fit the classifier on, and one to test it
_TOKENS = 16  # of an image, from each stage


class DomainSample(NamedTuple):
    """One model's features and detections in some images of one domain."""

    tokens: dict[str, np.ndarray]  # [I, N, C] for "backbone", and for "encoder" and "decoder" if the model has them
    detections: list[Instances]


class ModelSamples(NamedTuple):
    """A model with its samples of both domains."""

    named: NamedModel
    source: DomainSample
    target: DomainSample


def sample_features(
    models: Sequence[NamedModel], source: Sequence[str], target: Sequence[str], count: int
) -> list[ModelSamples]:
    """Run each model on the same `count` image files of each domain."""
    # Drawn independently: a scene and its own foggy copy on two sides of a fold would mislead the classifier.
    source, target = random_subset(source, count, seed=0), random_subset(target, count, seed=1)
    samples = []
    for named in models:
        in_source, in_target = _sample_domain(named, source, seed=0), _sample_domain(named, target, seed=1)
        samples.append(ModelSamples(named, in_source, in_target))
    return samples


def features_figure(samples: Sequence[ModelSamples]) -> Figure:
    """A t-SNE plot, with the measured separability, for each stage of each model."""
    panels, columns = [], 1
    for named, source, target in samples:
        columns = max(columns, len(source.tokens))
        for stage in source.tokens:
            accuracy, error = separability(source.tokens[stage], target.tokens[stage])
            title = f"separability {accuracy:.0%} ± {100 * error:.0f} (chance is 50%)"
            plot = embedding_plot(source.tokens[stage], target.tokens[stage], title)
            panels.append(Panel(f"{named.name}: {stage}", plot))
    return Figure("features", panels, columns)


def _sample_domain(named: NamedModel, files: Sequence[str], seed: int) -> DomainSample:
    if len(files) < LEAST_IMAGES:
        raise InputError(f"Features need at least {LEAST_IMAGES} images of each domain, not {len(files)}.")
    random, by_stage, detections = np.random.default_rng(seed), defaultdict(list), []
    for file in files:
        inspection = named.inspect(file)
        detections.append(inspection.detections)
        for stage, tokens in _sample_tokens(inspection, random).items():
            if not tokens.isfinite().all():
                raise InputError(f"The features of {named.name} are not finite.")
            by_stage[stage].append(tokens.float().cpu().numpy())
    return DomainSample({stage: np.stack(images) for stage, images in by_stage.items()}, detections)


def _sample_tokens(inspection: Inspection, random: np.random.Generator) -> dict[str, Tensor]:
    """[N, C] by stage: the neck and the last encoder layer at random places, and the best-scoring object queries."""
    features = inspection.features
    unpadded = np.arange(features.neck.shape[1])
    if features.grid.padding is not None:
        unpadded = np.flatnonzero(~features.grid.padding[0].cpu().numpy())
    places = random.choice(unpadded, _TOKENS, replace=len(unpadded) < _TOKENS)
    tokens = {"backbone": features.neck[0, places]}
    if features.encoder[-1] is not features.neck:  # Without an encoder, the neck stands for its one layer.
        tokens["encoder"] = features.encoder[-1][0, places]
    if features.decoder:
        best = inspection.queries.scores.argsort(descending=True)[:_TOKENS].numpy()
        if inspection.queries is inspection.detections:  # The detector does not say which queries score best.
            best = np.arange(features.decoder[-1].shape[1])[:_TOKENS]
        tokens["decoder"] = features.decoder[-1][0, random.permutation(best)]
    return tokens
