"""The choice of device and precision."""

import torch

from aqt.errors import InputError

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f'MODEL.DEVICE is "{name}". Use "cpu" or "cuda".') from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"MODEL.DEVICE is {name}, but PyTorch sees {torch.cuda.device_count()} GPUs.")
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """ "auto" is half precision only where the hardware has instructions for it."""
    if name in _PRECISIONS:
        return _PRECISIONS[name]
    if name != "auto":
        raise InputError(f'SOLVER.AMP.DTYPE is "{name}". Use auto, {", ".join(_PRECISIONS)}.')
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    is_half = precision != torch.float32
    return torch.autocast(device.type, dtype=precision if is_half else None, enabled=is_half)
