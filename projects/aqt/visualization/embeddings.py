"""Draws the features of two domains as a t-SNE plot.

Shapes: I images, N tokens an image, C channels.
"""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Plot
from PIL import Image
from sklearn.manifold import TSNE

_POINTS = 400  # in a plot
_DOMAINS = {"source": ("#0072b2", "o"), "target": ("#e69f00", "^")}


def embedding_plot(source: np.ndarray, target: np.ndarray, title: str) -> Image.Image:
    """Plot some of each domain's tokens [I, N, C] in two dimensions, coloured by domain."""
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
    axes.set_title(title, fontsize=12)
    plot.legend(loc="lower center", ncols=2, frameon=False, borderaxespad=0, handletextpad=0, markerscale=1.8)
    canvas = FigureCanvasAgg(plot)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
