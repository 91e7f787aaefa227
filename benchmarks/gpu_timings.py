"""aqt beside its peers on one GPU. `python -m benchmarks.gpu` runs this with a time limit.

Rows are printed as they arrive, the most important first, so that a run that is cut short still gives some.
"""

import sys
import time
from dataclasses import replace

import torch
import torch.nn.functional as F
from tabulate import tabulate
from torch.nn.attention import SDPBackend, sdpa_kernel

from aqt.runtime.hardware import choose_precision, default_device
from benchmarks import attention
from benchmarks.comparison import OURS, TRANSFORMERS, Entry, compare, parse_peer, print_model_table
from benchmarks.workload import Workload


def new_shape_milliseconds(backends: list[SDPBackend], precision: torch.dtype) -> float:
    """The mean time of DETR's encoder attention, forward and backward, on lengths that it has not seen."""
    lengths, times = range(400, 1100, 100), []
    for length in lengths:
        tokens = torch.randn(4, 8, length, 32, device="cuda", dtype=precision, requires_grad=True)
        start = time.perf_counter()
        with sdpa_kernel(backends, set_priority=True):
            F.scaled_dot_product_attention(tokens, tokens, tokens).sum().backward()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * sum(times[1:]) / len(times[1:])  # The first loads the libraries.


def main() -> None:
    peer = parse_peer(__doc__)
    if default_device() != "cuda":
        sys.exit("PyTorch has no GPU to use. For the CPU, run: python -m benchmarks.cpu")
    dtype = choose_precision("auto", torch.device("cuda"))
    four = Workload("cuda", str(dtype).removeprefix("torch."), images=4)
    one, eight = replace(four, images=1), replace(four, images=8)

    def beside_peers(workload: Workload) -> list[Entry]:
        entries = [Entry("aqt", OURS, workload), Entry("transformers", TRANSFORMERS, workload)]
        if peer:
            entries += [Entry(peer, peer, replace(workload, precision="float32")), Entry(peer, peer, workload)]
        return entries

    rows = compare("training", beside_peers(four), rounds=10) + compare("inference", beside_peers(one), rounds=20)
    print(tabulate(attention.measure("cuda"), "keys", floatfmt=".4g"), flush=True)
    usual = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    for name, backends in {
        "without cuDNN, as in aqt": usual,
        "cuDNN first": [SDPBackend.CUDNN_ATTENTION, *usual],
    }.items():
        print(f"Attention on a new shape, {name}: {new_shape_milliseconds(backends, dtype):.1f} ms", flush=True)

    one_pass = Entry("aqt, one pass", OURS, replace(one, overrides=("SOLVER.IMS_PER_PASS", 2)))
    compiled = Entry("aqt, compiled", OURS, replace(four, overrides=("MODEL.COMPILE", True)))
    rows += compare("inference", beside_peers(eight), rounds=20)
    rows += compare("training", [*beside_peers(one), one_pass], rounds=10)
    rows += compare("training", [Entry("aqt", OURS, four), compiled], rounds=10)  # Last, as compiling takes minutes.
    print_model_table(rows)


if __name__ == "__main__":
    main()
