"""Show adaptation at work on synthetic street scenes, clear to foggy."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, default=Path("output/demo"), help="the folder to write to")
    parser.add_argument("--seed", type=int, default=0, help="of the scenes and of training")
    parser.add_argument("opts", nargs=argparse.REMAINDER, help="overrides for both runs: KEY VALUE")


def run(arguments: argparse.Namespace) -> None:
    from aqt.demo.comparison import run_demo

    run_demo(arguments.output, arguments.seed, arguments.opts)
