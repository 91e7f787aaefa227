"""Draw detections side by side, the queries' attention, features by domain, or training batches."""

import argparse

import aqt
from aqt.cli.memory import tune_allocator
from aqt.cli.options import add_device_option

_DESCRIPTIONS = {
    "detections": "Several models side by side, with the ground truth.",
    "attention": "Where the space query looks in each layer, and which detections the instance query reads.",
    "features": "t-SNE of backbone, encoder and decoder features by domain, with their measured separability.",
    "batches": "Training batches as the model gets them: augmented, padded, with labels and pseudo-labels.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the four figures of `aqt visualize`, each with its options."""
    figures = parser.add_subparsers(title="figures", dest="figure", required=True, metavar="FIGURE")

    def add_figure(name: str, count: int, counted: str) -> argparse.ArgumentParser:
        figure = figures.add_parser(name, help=_DESCRIPTIONS[name], description=_DESCRIPTIONS[name])
        figure.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder")
        figure.add_argument("--count", type=int, default=count, metavar="N", help=f"{counted} (default: %(default)s)")
        return figure

    detections = add_figure("detections", 8, "images")
    attention = add_figure("attention", 8, "images")
    features = add_figure("features", 32, "images of each domain")
    batches = add_figure("batches", 4, "steps")

    attention.add_argument("--weights", required=True, metavar="FILE")
    for figure in (detections, features):
        figure.add_argument("--weights", nargs="+", required=True, metavar="FILE")
        figure.add_argument("--names", nargs="+", metavar="NAME", help="a title for each of the weights")
    for figure in (detections, attention, features):
        figure.add_argument("--config-file", metavar="FILE", help="for weights that aqt did not save")
        add_device_option(figure)
    for figure in (detections, attention):
        figure.add_argument("--images", required=figure is attention, metavar="PATH", help="a folder or a file")
        figure.add_argument("--threshold", type=float, help="the lowest score drawn (default: as in predict)")
    detections.add_argument("--data", help="labels, for the ground truth; --images is then their folder")
    detections.add_argument("--differ", type=int, metavar="M", help="of M images, take those where models differ most")
    features.add_argument("--source", required=True, metavar="DIR")
    features.add_argument("--target", required=True, metavar="DIR")
    batches.add_argument("--config-file", required=True, metavar="FILE", help="a recipe, or a run's config.yaml")
    batches.add_argument("--weights", metavar="FILE", help="a checkpoint, for its pseudo-labels")
    batches.add_argument("overrides", nargs=argparse.REMAINDER, help="as for aqt train")


def run(arguments: argparse.Namespace) -> None:
    """Call the figure's function, such as `aqt.visualize_detections`, and print how many pictures it wrote."""
    tune_allocator()
    keywords = dict(vars(arguments))
    visualize = getattr(aqt, f"visualize_{keywords.pop('figure')}")
    count = len(visualize(**keywords))
    noun = "picture" if count == 1 else "pictures"
    print(f"Wrote {count} {noun} to {arguments.output}")
