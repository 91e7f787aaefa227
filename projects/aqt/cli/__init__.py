"""The `aqt` command: one module a subcommand, each with `add_arguments(parser)` and `run(arguments)`.

Importing `aqt` imports Detectron2, which takes seconds. So that help is instant, this package is also
installed as `aqt_cli`, and its modules import each other relatively and `aqt` only when they run.
"""

import argparse
from collections.abc import Sequence

from . import adapt, convert, demo, evaluate, export, install_detectron2, predict, report, train, visualize
from .arguments import Parser, check_overrides
from .reporting import reporting_mistakes

COMMANDS = {
    "adapt": adapt,
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "visualize": visualize,
    "report": report,
    "export": export,
    "convert": convert,
    "demo": demo,
    "install-detectron2": install_detectron2,
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command in `argv`, or on the command line. A mistake ends the process with one message."""
    parser = Parser(prog="aqt", description="Domain adaptive object detection.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    check_overrides(getattr(arguments, "opts", []))
    reporting_mistakes(lambda: _run(arguments))


def _run(arguments: argparse.Namespace) -> None:
    from aqt.runtime.detectron2_setup import HOW_TO_INSTALL, find_detectron2
    from aqt.runtime.errors import InputError

    if arguments.run is not install_detectron2.run and not find_detectron2():
        raise InputError(HOW_TO_INSTALL)
    arguments.run(arguments)
