"""How far apart the two domains lie in a model's features: as a t-SNE plot, and as a measured number.

Shapes: I images, N tokens an image, C channels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from detectron2.structures import Instances
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Plot
from PIL import Image
from sklearn.linear_model import RidgeClassifier
from sklearn.manifold import TSNE
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from aqt.runtime.errors import InputError
from aqt.visualization.figure import Figure, Panel
from aqt.visualization.inspection import NamedModel, pick

STAGES = ("backbone", "encoder", "decoder")
LEAST_IMAGES = 2  # of each domain: one to fit on, and one to test
_TOKENS, _POINTS, _FOLDS = 16, 400, 5  # an image's tokens; a plot's points
_DOMAINS = {"source": ("#0072b2", "o"), "target": ("#e69f00", "^")}


class Survey(NamedTuple):
    """What one model makes of one domain's images."""

    tokens: dict[str, np.ndarray]  # [I, N, C] for each stage
    detections: list[Instances]


class Surveyed(NamedTuple):
    named: NamedModel
    source: Survey
    target: Survey


class Separability(NamedTuple):
    accuracy: float  # 0.5 is chance
    error: float  # the standard error over images


def survey(models: Sequence[NamedModel], source: Sequence[str], target: Sequence[str], count: int) -> list[Surveyed]:
    """Run each model on the same `count` files of each domain."""
    # Drawn independently: a scene and its own foggy copy on two sides of a fold would mislead the classifier.
    source, target = pick(source, count, seed=0), pick(target, count, seed=1)
    return [Surveyed(named, _survey(named, source, seed=0), _survey(named, target, seed=1)) for named in models]


def _survey(named: NamedModel, files: Sequence[str], seed: int) -> Survey:
    """Tokens at random places of the neck and of the last encoder layer, and the best-scoring object queries."""
    if len(files) < LEAST_IMAGES:
        raise InputError(f"Features need at least {LEAST_IMAGES} images of each domain, not {len(files)}.")
    random, images, detections = np.random.default_rng(seed), [], []
    for file in files:
        found, queries, features = named.inspect(file)
        padding = features.grid.padding
        inside = np.arange(features.neck.shape[1]) if padding is None else np.flatnonzero(~padding[0].cpu().numpy())
        places = random.choice(inside, _TOKENS, replace=len(inside) < _TOKENS)
        best = random.permutation(queries.scores.argsort(descending=True)[:_TOKENS].numpy())
        stages = (features.neck[0, places], features.encoder[-1][0, places], features.decoder[-1][0, best])
        images.append([tokens.float().cpu().numpy() for tokens in stages])
        detections.append(found)
    tokens = dict(zip(STAGES, map(np.stack, zip(*images, strict=True)), strict=True))
    if not all(np.isfinite(each).all() for each in tokens.values()):
        raise InputError(f"The features of {named.name} are not finite.")
    return Survey(tokens, detections)


def separability(source: np.ndarray, target: np.ndarray) -> Separability:
    """How often a linear classifier names the domain of a token [I, N, C] from an image that it has not seen.

    Tokens of one image are alike, so the folds divide images: otherwise it would score by recognising the image.
    Both domains weigh the same.
    """
    tokens = np.concatenate((source, target)).astype(np.float64)
    is_target = np.arange(len(tokens)) >= len(source)
    right = np.zeros(len(tokens))  # each image's share of tokens
    folds = StratifiedKFold(min(_FOLDS, len(source), len(target)), shuffle=True, random_state=0)
    for fit, test in folds.split(tokens, is_target):
        # There are about as many tokens as channels, which needs a strong penalty.
        classifier = make_pipeline(StandardScaler(), RidgeClassifier(alpha=tokens.shape[2], class_weight="balanced"))
        classifier.fit(np.concatenate(tokens[fit]), is_target[fit].repeat(tokens.shape[1]))
        answers = classifier.predict(np.concatenate(tokens[test])).reshape(len(test), -1)
        right[test] = (answers == is_target[test, None]).mean(axis=1)
    domains = right[~is_target], right[is_target]
    variance = sum(each.var(ddof=1) / len(each) for each in domains) / 4
    return Separability(float(np.mean([each.mean() for each in domains])), float(np.sqrt(variance)))


def features_figure(surveys: Sequence[Surveyed]) -> Figure:
    """A row for each model, and a column for each stage."""
    panels = [
        Panel(f"{named.name}: {stage}", _plot(source.tokens[stage], target.tokens[stage]))
        for named, source, target in surveys
        for stage in STAGES
    ]
    return Figure("features", panels, columns=len(STAGES))


def _plot(source: np.ndarray, target: np.ndarray) -> Image.Image:
    per_image = max(_POINTS // (len(source) + len(target)), 1)
    shown = [np.concatenate(tokens[:, :per_image]) for tokens in (source, target)]
    vectors = np.concatenate(shown)
    # A random start, since the usual one by PCA divides by zero when all tokens are alike.
    embedding = TSNE(perplexity=min(30, len(vectors) / 4), init="random", max_iter=500, random_state=0)
    points = np.split(embedding.fit_transform(vectors), [len(shown[0])])

    plot = Plot(figsize=(4.2, 3.6), dpi=100)
    axes = plot.add_axes((0.01, 0.09, 0.98, 0.82), xticks=[], yticks=[])
    for own, images, (domain, (colour, marker)) in zip(points, (source, target), _DOMAINS.items(), strict=True):
        label = f"{domain}, {len(images)} images"
        axes.scatter(own[:, 0], own[:, 1], s=16, color=colour, marker=marker, alpha=0.75, linewidths=0, label=label)
    accuracy, error = separability(source, target)
    axes.set_title(f"separability {accuracy:.0%} ± {100 * error:.0f} (chance is 50%)", fontsize=12)
    plot.legend(loc="lower center", ncols=2, frameon=False, borderaxespad=0, handletextpad=0, markerscale=1.8)
    canvas = FigureCanvasAgg(plot)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
