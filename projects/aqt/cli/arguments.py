"""Argument parsing in which nothing that is given twice is dropped without a word."""

import argparse
import sys
from typing import Any


class Parser(argparse.ArgumentParser):
    """An `ArgumentParser` whose plain options, and those of its subcommands, never forget an earlier value."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)


class _StoreOnce(argparse.Action):
    """Pools the values of an option that takes several, and refuses a second value for any other."""

    was_given = False

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if self.was_given:
            earlier = getattr(namespace, self.dest)
            if self.nargs == "+":
                values = [*earlier, *values]
            elif values != earlier:
                sys.exit(f"aqt: {option} is given twice, as {earlier} and as {values}, but it takes one value.")
        self.was_given = True
        setattr(namespace, self.dest, values)
