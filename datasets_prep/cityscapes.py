"""Prepare Cityscapes and Foggy Cityscapes: turn the instance masks into boxes."""

from argparse import ArgumentParser

from aqt.data.benchmarks.cityscapes import prepare_cityscapes
from aqt.data.benchmarks.preparation import run_script

if __name__ == "__main__":
    run_script(prepare_cityscapes, ArgumentParser(description=__doc__))
