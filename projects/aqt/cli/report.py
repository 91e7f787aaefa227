"""Write one HTML page on what adaptation did in one or more runs."""

import argparse

import aqt
from aqt.cli.memory import tune_allocator
from aqt.cli.options import add_device_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `aqt report`."""
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder; RUN/baseline comes with it")
    parser.add_argument("--output", metavar="PATH", help="a new .html file, or a folder (default: first RUN)")
    add_device_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Call `aqt.write_report`, and print where the page is."""
    tune_allocator()
    print(f"Wrote {aqt.write_report(**vars(arguments))}")
