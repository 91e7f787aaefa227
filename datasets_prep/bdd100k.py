"""Prepare BDD100k: select the daytime images and their boxes."""

from argparse import ArgumentParser

from aqt.data.benchmarks.bdd100k import LABEL_FORMS, prepare_bdd100k
from aqt.data.benchmarks.preparation import run_script

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--labels", choices=LABEL_FORMS, help="which form to use, if you have several")
    run_script(prepare_bdd100k, parser)
