"""Whether PyTorch can use this machine's GPU, and the settings that aqt computes with on it."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_ANOTHER_BUILD = "Install a PyTorch that suits it, from https://pytorch.org/get-started/locally/."


def has_usable_gpu() -> bool:
    """Whether PyTorch sees a GPU and has kernels for it."""
    return torch.cuda.is_available() and not _why_too_old()


def why_no_gpu() -> str:
    """Why PyTorch cannot use this machine's NVIDIA GPU, and what to do. It is "" if it can, or if there is none."""
    if torch.cuda.is_available():
        return _why_too_old()
    name, driver = _ask_driver()
    if not name and not _has_nvidia_card():
        return ""
    gpu = name or "NVIDIA GPU"
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is built without CUDA, so it cannot use the {gpu}. {_ANOTHER_BUILD}"
    if not name:
        return (
            "This machine has an NVIDIA GPU, but nvidia-smi does not find it. "
            "Install NVIDIA's driver or, in a container, pass the GPU through (docker run --gpus all)."
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f'CUDA_VISIBLE_DEVICES is "{visible}", which hides the {gpu}.'
    selection = f' and CUDA_VISIBLE_DEVICES "{visible}"' if visible else ""
    return (
        f"PyTorch is built for CUDA {torch.version.cuda}, which does not start on the {gpu} with driver "
        f"{driver}{selection}. Most often the driver is older than that CUDA: update it. Or: {_ANOTHER_BUILD}"
    )


def _why_too_old() -> str:
    """PyTorch calls a GPU available even if it is older than all that its kernels were compiled for."""
    if torch.version.cuda is None:  # ROCm's build, whose GPUs have other names.
        return ""
    compiled_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if not compiled_for or 10 * major + minor >= min(compiled_for):
        return ""
    return (
        f"The {torch.cuda.get_device_name()} has compute capability {major}.{minor}, but PyTorch {torch.__version__} "
        f"needs {min(compiled_for) / 10} or more. {_ANOTHER_BUILD}"
    )


def _ask_driver() -> tuple[str, str]:
    """The first GPU's name and the driver's version, or two empty strings without a working driver."""
    if not shutil.which("nvidia-smi"):
        return "", ""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
    except (subprocess.SubprocessError, OSError):
        return "", ""
    name, _, driver = answer.partition("\n")[0].partition(", ")
    return name, driver


def _has_nvidia_card() -> bool:
    """Linux lists a card even where it has no driver."""
    for vendor in _PCI_DEVICES.glob("*/vendor"):
        is_nvidia = vendor.read_text().startswith(_NVIDIA_VENDOR)
        if is_nvidia and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS):
            return True
    return False


@contextmanager
def cudnn_settings(precision: torch.dtype) -> Iterator[None]:
    """Turn two of PyTorch's defaults off, and restore them afterwards.

    cuDNN's attention, the first choice on Hopper, builds a plan for each new shape, and images come in many.
    In float32, convolutions would round their inputs to TF32's 10 bits, and give other boxes than a CPU.
    """
    cudnn: Any = torch.backends.cudnn
    had_attention = torch.backends.cuda.cudnn_sdp_enabled()
    had_precisions = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    torch.backends.cuda.enable_cudnn_sdp(False)
    if precision == torch.float32:
        _set_cudnn_precisions("ieee", "ieee")
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(had_attention)
        if precision == torch.float32:
            _set_cudnn_precisions(*had_precisions)


def _set_cudnn_precisions(convolutions: str, recurrent: str) -> None:
    cudnn: Any = torch.backends.cudnn
    cudnn.allow_tf32 = convolutions == "tf32"  # The older flag, which raises when read unless all three agree.
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = convolutions, recurrent
