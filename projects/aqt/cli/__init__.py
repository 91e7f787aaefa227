"""The `aqt` command: one module a subcommand, each with `add_arguments(parser)` and `run(arguments)`.

Importing `aqt` imports Detectron2, which takes seconds. So that help is instant, this package is also
installed as `aqt_cli`, and its modules import each other relatively and `aqt` only when they run.
"""

import argparse
from collections.abc import Sequence

from . import convert, demo, evaluate, export, predict, train
from .reporting import reporting_mistakes

COMMANDS = {
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "export": export,
    "convert": convert,
    "demo": demo,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="aqt", description="Domain adaptive object detection.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    reporting_mistakes(lambda: arguments.run(arguments))
