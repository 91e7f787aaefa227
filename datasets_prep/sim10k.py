"""Prepare Sim10k: collect the boxes of its cars."""

from argparse import ArgumentParser

from aqt.data.benchmarks.preparation import run_script
from aqt.data.benchmarks.sim10k import prepare_sim10k

if __name__ == "__main__":
    run_script(prepare_sim10k, ArgumentParser(description=__doc__))
