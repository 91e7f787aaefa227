"""Reading checkpoint files without running code, and writing aqt's own. docs/checkpoints.md has the format."""

import argparse
import os
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.utils._pytree import tree_map_only

from aqt.checkpoint.from_transformers import convert_transformers_model, is_transformers_model
from aqt.checkpoint.location import locate
from aqt.checkpoint.structure import check_structure
from aqt.runtime.atomic import open_atomically
from aqt.runtime.errors import InputError

# A file gets the lowest format that holds it. A release that knew no partner would silently give other boxes.
FORMAT_VERSION, FORMAT_WITH_PARTNER = 1, 2

# Others' checkpoints keep their settings beside the weights. These are read as inert containers.
_SETTINGS_TYPES: list[Any] = [argparse.Namespace, (OrderedDict, "yacs.config.CfgNode")]


def read_checkpoint(weights: str | os.PathLike) -> dict[str, Any]:
    """Read a file, a folder that transformers saved, or a hub model. The result holds the tensors under "model".

    Its entries have the types that docs/checkpoints.md gives them, and its weights are finite.
    """
    path = locate(os.fspath(weights))
    checkpoint = _load(path)
    if not (isinstance(checkpoint, dict) and "model" in checkpoint):  # a bare state dict
        checkpoint = {"model": checkpoint}
    tensors = checkpoint["model"]
    if not _is_state_dict(tensors):
        raise InputError(f"{path} holds no model's weights.")
    version = checkpoint.get("aqt_format")
    if isinstance(version, int) and version > FORMAT_WITH_PARTNER:
        raise InputError(f"{path} has format {version}, which needs a newer release of aqt.")
    if "aqt_format" not in checkpoint:  # Other programs mean other things by keys such as "trainer".
        checkpoint = {key: checkpoint[key] for key in ("model", "class_names") if checkpoint.get(key) is not None}
    check_structure(checkpoint, str(path))
    if is_transformers_model(tensors, path, os.fspath(weights)):
        return {"aqt_format": FORMAT_VERSION} | convert_transformers_model(tensors, os.fspath(weights))
    # DistributedDataParallel adds this prefix.
    return checkpoint | {"model": {key.removeprefix("module."): value for key, value in tensors.items()}}


def _load(path: Path) -> Any:
    try:
        path.open("rb").close()  # safetensors reports a file that it may not read as missing.
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_SETTINGS_TYPES):
            return torch.load(path, "cpu", weights_only=True)
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"There is not enough memory to read {path}.") from None
    except Exception:  # Damaged bytes can make PyTorch's reader raise almost anything.
        raise InputError(
            f"{path} is no checkpoint that can be read: it is cut short, is another kind of file, "
            "or holds Python objects that would run code."
        ) from None


def _is_state_dict(tensors: Any) -> bool:
    if not isinstance(tensors, dict) or not tensors:
        return False
    return all(isinstance(key, str) and torch.is_tensor(value) for key, value in tensors.items())


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Save `content` with its tensors on the CPU, so that it opens without a GPU. The file is whole or absent."""
    content = tree_map_only(torch.Tensor, torch.Tensor.cpu, content)
    version = FORMAT_WITH_PARTNER if "partner" in content else FORMAT_VERSION
    with open_atomically(path) as file:
        try:
            torch.save(content | {"aqt_format": version}, file)
        except RuntimeError as error:  # PyTorch's writer fails again as it closes, which hides a full disk.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise
