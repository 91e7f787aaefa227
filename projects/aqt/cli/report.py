"""Write one HTML page on what adaptation did in one or more runs."""

import argparse
from pathlib import Path

from .detector import add_device_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder; RUN/baseline comes with it")
    parser.add_argument(
        "--output", type=Path, metavar="PATH", help="a new .html file, or a folder (default: first RUN)"
    )
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from aqt.report import write_report
    from aqt.runtime.hardware import keep_freed_memory

    keep_freed_memory()
    print(f"Wrote {write_report(arguments.runs, arguments.output or arguments.runs[0], arguments.device)}")
