"""The kernels' tests, then aqt beside its peers on one GPU: `python -m benchmarks.gpu`."""

import subprocess
import sys
from dataclasses import replace

import torch

from aqt.hardware import choose_precision
from benchmarks.comparison import OURS, TRANSFORMERS, Entry, compare, parse_peer, print_tables
from benchmarks.workload import Workload

GPU_TESTS = ["tests/ops", "tests/parity", "tests/engine/test_device_path.py", "-k", "cuda or gpu"]


def main() -> None:
    peer = parse_peer(__doc__)
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU. For the CPU, run: python -m benchmarks.cpu")
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-x", *GPU_TESTS], check=True)

    precision = str(choose_precision("auto", torch.device("cuda"))).removeprefix("torch.")
    rows = []
    for images in (1, 8):
        mixed = Workload("cuda", precision, images)
        rows += compare("inference", [Entry("aqt", OURS, mixed), Entry("transformers", TRANSFORMERS, mixed)], rounds=20)
    for images in (4, 1):
        mixed = Workload("cuda", precision, images)
        name, option = ("compiled", ("MODEL.COMPILE", True)) if images > 1 else ("one pass", ("SOLVER.IMS_PER_PASS", 2))
        entries = [Entry("aqt", OURS, mixed), Entry(f"aqt, {name}", OURS, replace(mixed, overrides=option))]
        if peer:
            entries += [Entry(peer, peer, replace(mixed, precision="float32")), Entry(peer, peer, mixed)]
        else:
            entries.append(Entry("transformers", TRANSFORMERS, mixed))
        rows += compare("training", entries, rounds=10)
    print_tables(rows, "cuda")


if __name__ == "__main__":
    main()
