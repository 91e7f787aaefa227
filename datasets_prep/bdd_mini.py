"""Build bdd-mini: small day, night and fog sets from the validation set of BDD100k."""

from argparse import ArgumentParser
from pathlib import Path

from aqt.data.benchmarks.bdd100k import LABEL_FORMS
from aqt.data.benchmarks.bdd_mini import prepare_bdd_mini
from aqt.data.benchmarks.preparation import run_script

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--labels", choices=LABEL_FORMS, help="which form to use, if you have several")
    parser.add_argument("--output", type=Path, metavar="DIR", help="default: $DETECTRON2_DATASETS/bdd-mini")
    run_script(prepare_bdd_mini, parser)
