"""Train or evaluate with a YAML or LazyConfig recipe."""

import argparse

import aqt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt train`."""
    add = parser.add_argument
    add("--config-file", required=True, metavar="FILE", help="a path, or a packaged recipe such as foggy/aqt.yaml")
    add("--resume", action="store_true", help="go on from the last checkpoint in the output folder")
    add("--eval-only", action="store_true", help="score the weights and do not train")
    add("--num-gpus", type=int, default=1, help="processes on each machine: one for each GPU, or CPU processes")
    add("--num-machines", type=int, default=1)
    add("--machine-rank", type=int, default=0, help="this machine's number, from 0")
    add("--dist-url", default="auto", help="tcp://HOST:PORT of the first machine")
    add("overrides", nargs=argparse.REMAINDER, help="KEY VALUE for YAML, key=value for LazyConfig")


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.train`, whose log ends with the table of scores."""
    aqt.train(**vars(arguments))
