"""Install Detectron2, which is not on PyPI, into this environment."""

import argparse
import os

from aqt.runtime import detectron2_setup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: `aqt install-detectron2` has no options."""


def run(arguments: argparse.Namespace) -> None:
    """Install Detectron2 unless it is there already, and print its folder."""
    folder = detectron2_setup.find_detectron2()
    if folder:
        print(f"Detectron2 is installed already, in {folder}")
        return
    print(f"Installed Detectron2 in {detectron2_setup.install_detectron2()}", flush=True)
    os._exit(0)  # The downloader's threads outlive the call, and can crash an interpreter that is shutting down.
