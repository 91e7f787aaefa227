"""When a CPU kernel that works on raw memory may stand in for PyTorch's operators."""

import torch
from torch import Tensor


def runs_eagerly_on_cpu(tensor: Tensor) -> bool:
    """A compiler or an exporter must see PyTorch's own operators."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling() and not torch.jit.is_tracing()
