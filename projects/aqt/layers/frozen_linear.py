"""The linear layer of a frozen backbone, which can multiply in 8-bit integers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from aqt.layers.blocks import Linear
from aqt.ops import int8_linear
from aqt.ops.eager import runs_eagerly_on_cpu

_uses_int8 = ContextVar("uses_int8", default=False)
# Beside the layers and not in them, since oneDNN's packed weights can be neither copied nor saved.
_quantised: WeakKeyDictionary[nn.Module, int8_linear.Int8Linear] = WeakKeyDictionary()


def supports_int8(tensor: Tensor) -> bool:
    """Whether `int8_products` can serve a network with this input."""
    return int8_linear.IS_AVAILABLE and runs_eagerly_on_cpu(tensor) and tensor.dtype == torch.float32


@contextmanager
def int8_products(enabled: bool) -> Iterator[None]:
    """In this block every `FrozenLinear` multiplies in 8-bit integers, if `enabled`."""
    if not enabled:  # A compiler cannot follow a context variable.
        yield
        return
    token = _uses_int8.set(True)
    try:
        yield
    finally:
        _uses_int8.reset(token)


class FrozenLinear(Linear):
    """A linear layer whose weights change only when a state dict is loaded."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_load_state_dict_post_hook(_forget_quantised)

    def forward(self, input: Tensor) -> Tensor:
        if not (runs_eagerly_on_cpu(input) and _uses_int8.get()):
            return super().forward(input)
        if self not in _quantised:
            _quantised[self] = int8_linear.Int8Linear(self.weight, self.bias)
        return _quantised[self](input)


def _forget_quantised(layer: nn.Module, _: object) -> None:
    _quantised.pop(layer, None)
