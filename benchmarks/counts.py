"""Counts what a GPU would be asked to do, with no GPU: `python -m benchmarks.counts`.

The model runs on PyTorch's meta device, which takes the GPU's code paths but computes nothing.
"""

import weakref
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
        self._storages: dict[int, int] = {}  # the bytes of each live one
        self._bytes = 0

    def _track(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._storages:
            self._storages[id(storage)] = storage.nbytes()
            self._bytes += storage.nbytes()
            self.counts["bytes"] = max(self.counts["bytes"], self._bytes)
            weakref.finalize(storage, self._forget, id(storage))

    def _forget(self, key: int) -> None:
        self._bytes -= self._storages.pop(key)

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operator is aten._to_copy.default and args[0].is_meta and kwargs.get("device") == torch.device("cpu"):
            self.counts["waits"] += 1
            return torch.rand(args[0].shape)
        result = operator(*args, **kwargs)
        on_device = any(torch.is_tensor(leaf) and leaf.is_meta for leaf in tree_leaves((args, result)))
        if on_device and not operator.is_view and operator.overloadpacket not in _NO_KERNEL:
            self.counts["operators"] += 1
        for leaf in tree_leaves((args, result)):
            if torch.is_tensor(leaf) and leaf.is_meta:
                self._track(leaf.untyped_storage())
        if operator.overloadpacket in flop_registry:
            self.counts["flops"] += flop_registry[operator.overloadpacket](*args, **kwargs, out_val=result)
        return result


@contextmanager
def _as_on_a_gpu() -> Iterator[None]:
    """Fused AdamW and the loss scaler refuse the meta device. The update is left out: it is a few launches."""
    with (
        mock.patch("aqt.ops.attention.function._default_backend", return_value="gpu"),
        mock.patch("torch.optim.AdamW.step"),
        mock.patch("torch.nn.utils.clip_grad_norm_", return_value=torch.empty((), device="meta")),
    ):
        yield


def count(work: str, images: int, **settings: Any) -> Counter[str]:
    """The "operators" that launch kernels, the host's "waits", the products' "flops", and the tensors' peak "bytes"."""
    with _as_on_a_gpu():
        function = getattr(ours, work)(Workload("meta", "float32", images, **settings))
        with _Counting() as counting:
            function()
    return counting.counts


if __name__ == "__main__":
    cases = {f"step, {images} + {images}": count("training", images) for images in (1, 2, 4)}
    for name, images, per_pass in (("step, 1 + 1 in one pass", 1, 2), ("step, 4 + 4, one image a pass", 4, 1)):
        cases[name] = count("training", images, overrides=("SOLVER.IMS_PER_PASS", per_pass))
    cases |= {f"inference, {images}": count("inference", images) for images in (1, 8)}
    rows = [[name, n["operators"], n["waits"], n["flops"] / 1e12, n["bytes"] / 1e9] for name, n in cases.items()]
    print(tabulate(rows, ["work", "operators", "host waits", "TFLOP", "GB of tensors"], floatfmt=".2f"))
