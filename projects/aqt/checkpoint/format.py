"""Reading checkpoint files without running code, and writing aqt's own. docs/checkpoints.md has the format."""

import argparse
import os
import pickle
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.utils._pytree import tree_map_only

from aqt.checkpoint import layouts
from aqt.checkpoint.from_transformers import imported
from aqt.checkpoint.location import locate
from aqt.data.atomic import replacing
from aqt.errors import InputError

FORMAT_VERSION = 1

# Others' checkpoints keep their settings beside the weights. These are read as inert containers.
_SETTINGS_TYPES: list[Any] = [argparse.Namespace, (OrderedDict, "yacs.config.CfgNode")]


def read_checkpoint(weights: str | os.PathLike) -> dict[str, Any]:
    """Read a file, a folder that transformers saved, or a hub model. The result holds the tensors under "model"."""
    path = locate(os.fspath(weights))
    try:
        with torch.serialization.safe_globals(_SETTINGS_TYPES):
            is_safetensors = path.suffix == ".safetensors"
            content = (
                safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
            )
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        EOFError,
        struct.error,
        OSError,
        LookupError,
        ValueError,
    ):
        raise InputError(
            f"{path} is no checkpoint that can be read: it is cut short, is another kind of file, "
            "or holds Python objects that would run code."
        ) from None
    checkpoint = content if isinstance(content, dict) and "model" in content else {"model": content}
    tensors = checkpoint["model"]
    if not (isinstance(tensors, dict) and tensors and all(torch.is_tensor(value) for value in tensors.values())):
        raise InputError(f"{path} holds no model's weights.")
    if checkpoint.get("aqt_format", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} has format {checkpoint['aqt_format']}, which needs a newer release of aqt.")
    if layouts.is_transformers(tensors):
        return {"aqt_format": FORMAT_VERSION} | imported(tensors, os.fspath(weights))
    # DistributedDataParallel adds this prefix.
    return checkpoint | {"model": {key.removeprefix("module."): value for key, value in tensors.items()}}


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Save `content` with its tensors on the CPU, so that it opens without a GPU. The file is whole or absent."""
    content = tree_map_only(torch.Tensor, torch.Tensor.cpu, content)
    with replacing(path) as file:
        try:
            torch.save({"aqt_format": FORMAT_VERSION, **content}, file)
        except RuntimeError as error:  # PyTorch's writer fails again as it closes, which hides a full disk.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise
