"""The `aqt` command: one module for each subcommand, with `add_arguments(parser)` and `run(arguments)`.

A subcommand parses its flags, calls its function in `aqt`, and prints the result. So that help is instant, nothing
here imports PyTorch before a subcommand runs.
"""

import argparse
import signal
import sys
from collections.abc import Sequence

from aqt.cli import adapt, convert, demo, evaluate, export, install_detectron2, predict, report, train, visualize
from aqt.cli.arguments import Parser
from aqt.runtime.detectron2_setup import HOW_TO_INSTALL, find_detectron2
from aqt.runtime.errors import InputError
from aqt.runtime.file_errors import file_errors_as_input_errors, silence_file_errors_in_threads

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
    """Run the command in `argv`, or on the command line. A mistake ends the process with status 1 and one message."""
    arguments = _parser().parse_args(argv)
    run = vars(arguments).pop("run")
    silence_file_errors_in_threads()
    try:
        if run is not install_detectron2.run and not find_detectron2():
            raise InputError(HOW_TO_INSTALL)
        with file_errors_as_input_errors():
            run(arguments)
    except InputError as error:
        sys.exit(f"aqt: {error}")
    except KeyboardInterrupt as stop:
        print(f"aqt: {str(stop) or 'Interrupted.'}", file=sys.stderr)
        sys.exit(128 + getattr(stop, "number", signal.SIGINT))


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="aqt", description="Domain adaptive object detection.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
