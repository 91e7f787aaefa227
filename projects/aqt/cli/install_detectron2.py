"""Install Detectron2, which is not on PyPI, into this environment."""

import argparse
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    from aqt.runtime.detectron2_setup import find_detectron2, install_detectron2

    if folder := find_detectron2():
        print(f"Detectron2 is installed already, in {folder}")
        return
    print(f"Installed Detectron2 in {install_detectron2()}", flush=True)
    os._exit(0)  # The downloader's threads outlive the call, and can crash an interpreter that is shutting down.
