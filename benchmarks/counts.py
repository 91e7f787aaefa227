"""Counts what a GPU would be asked to do, with no GPU: `python -m benchmarks.counts`.

The model runs on PyTorch's meta device, which takes the GPU's code paths but computes nothing.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from tabulate import tabulate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from benchmarks import workload as ours
from benchmarks.workload import Workload

aten = torch.ops.aten
_NO_KERNEL = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view)


class _Counting(TorchDispatchMode):
    """Any other way of waiting for the device, such as `nonzero`, raises on the meta device."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operator is aten._to_copy.default and args[0].is_meta and kwargs.get("device") == torch.device("cpu"):
            self.counts["waits"] += 1
            return torch.rand(args[0].shape)
        result = operator(*args, **kwargs)
        on_device = any(torch.is_tensor(leaf) and leaf.is_meta for leaf in tree_leaves((args, result)))
        if on_device and not operator.is_view and operator.overloadpacket not in _NO_KERNEL:
            self.counts["operators"] += 1
        if operator.overloadpacket in flop_registry:
            self.counts["flops"] += flop_registry[operator.overloadpacket](*args, **kwargs, out_val=result)
        return result


@contextmanager
def _as_on_a_gpu() -> Iterator[None]:
    """Fused AdamW and the loss scaler refuse the meta device. The update is left out: it is a few launches."""
    with (
        mock.patch("aqt.ops.attention.function._default_backend", return_value="triton"),
        mock.patch("torch.optim.AdamW.step"),
        mock.patch("torch.nn.utils.clip_grad_norm_", return_value=torch.empty((), device="meta")),
    ):
        yield


def count(work: str, images: int, **settings: Any) -> Counter[str]:
    """The "operators" that launch kernels, the "waits" of the host for the device, and the products' "flops"."""
    with _as_on_a_gpu():
        function = getattr(ours, work)(Workload("meta", "float32", images, **settings))
        with _Counting() as counting:
            function()
    return counting.counts


if __name__ == "__main__":
    cases = {
        "step, 4 + 4": count("training", 4),
        "step, 1 + 1": count("training", 1),
        "step, 1 + 1 in one pass": count("training", 1, overrides=("SOLVER.IMS_PER_PASS", 2)),
        "inference, 1": count("inference", 1),
    }
    rows = [[name, counts["operators"], counts["waits"], counts["flops"] / 1e12] for name, counts in cases.items()]
    print(tabulate(rows, ["work", "operators", "host waits", "TFLOP"], floatfmt=".2f"))
