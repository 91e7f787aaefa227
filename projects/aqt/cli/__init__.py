"""The `aqt` command: one module a subcommand, each with `add_arguments(parser)` and `run(arguments)`."""

import argparse
from collections.abc import Sequence

from aqt.cli import demo, train
from aqt.cli.reporting import reporting_mistakes


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="aqt", description="Domain adaptive object detection.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in {"train": train, "demo": demo}.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    reporting_mistakes(lambda: arguments.run(arguments))
