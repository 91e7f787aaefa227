"""When a CPU kernel that works on raw memory may stand in for PyTorch's operators."""

import torch
from torch import Tensor


def runs_eagerly_on_cpu(tensor: Tensor) -> bool:
    """Whether `tensor` is ordinary memory on the CPU, outside any tracing.

    A compiler or an exporter must see PyTorch's own operators, and a fake tensor has no memory.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return tensor.device.type == "cpu" and type(tensor) in (Tensor, torch.nn.Parameter)
