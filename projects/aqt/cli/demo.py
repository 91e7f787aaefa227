"""Show adaptation at work on synthetic street scenes, clear to foggy."""

import argparse

import aqt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt demo`."""
    parser.add_argument("--output", help="an empty folder (default: a new one, output/demo1 and so on)")
    parser.add_argument("--seed", type=int, default=0, help="of the scenes and of training")
    parser.add_argument("overrides", nargs=argparse.REMAINDER, help="for both runs: KEY VALUE")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.run_demo`, and print both models' scores."""
    from tabulate import tabulate  # It would slow down help.

    result = aqt.run_demo(**vars(arguments))
    rows = []
    for title, scores in result.scores.items():
        by_class = {f"AP50-{name}": score for name, score in scores.ap50_by_class.items()}
        rows.append({"": title, "AP50": scores.ap50, **by_class})
    print("\nTrained on labelled clear scenes, scored in fog:\n")
    print(tabulate(rows, headers="keys", floatfmt=".1f"))
    print(f"\nPictures: {result.pictures}")
    print(f"Report: {result.report}")
