"""Show adaptation at work on synthetic street scenes, clear to foggy."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, help="an empty folder (default: a new one, output/demo1 and so on)")
    parser.add_argument("--seed", type=int, default=0, help="of the scenes and of training")
    parser.add_argument("opts", nargs=argparse.REMAINDER, help="overrides for both runs: KEY VALUE")


def run(arguments: argparse.Namespace) -> None:
    from aqt.demo.comparison import run_demo
    from aqt.runtime.destinations import numbered_path
    from aqt.runtime.errors import InputError

    if arguments.seed < 0:
        raise InputError("--seed must be 0 or more.")
    run_demo(arguments.output or numbered_path(Path("output/demo")), arguments.seed, arguments.opts)
