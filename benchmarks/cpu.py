"""aqt beside its peers on the CPU: `python -m benchmarks.cpu`. It needs 16 GB of memory."""

import torch

from aqt.runtime.hardware import choose_precision
from benchmarks.comparison import OURS, TRANSFORMERS, Entry, compare, parse_peer, print_tables
from benchmarks.workload import Workload


def main() -> None:
    peer = parse_peer(__doc__)
    exact = Workload("cpu", "float32", images=1)
    entries = [Entry("aqt", OURS, exact), Entry("transformers", TRANSFORMERS, exact)]
    if choose_precision("auto", torch.device("cpu")) == torch.bfloat16:
        entries.insert(1, Entry("aqt", OURS, Workload("cpu", "bfloat16", images=1)))
    if peer:
        entries.append(Entry(peer, peer, exact))
    print_tables(compare("inference", entries, rounds=5) + compare("training", entries, rounds=2), "cpu")


if __name__ == "__main__":
    main()
