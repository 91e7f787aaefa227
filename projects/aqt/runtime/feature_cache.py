"""Keeps a frozen backbone's features on disk, so that no run computes the same ones twice."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from torch import Tensor

from aqt.runtime.atomic import open_atomically
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_SUFFIX = ".aqt-features"  # No other file in the folder is ever deleted.
# The cache leaves this much of the disk to checkpoints and to other programs.
RESERVED_BYTES = 5 * 10**9


def default_cache_folder() -> Path:
    """aqt/features in the user's cache folder."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "aqt", "features")


def digest(description: bytes, tensors: Iterable[Tensor]) -> bytes:
    """A hash of a description and of the values of tensors on the CPU, from which to make a key."""
    hashed = hashlib.sha256(description)
    for tensor in tensors:
        hashed.update(tensor.contiguous().numpy().data)
    return hashed.digest()


class FeatureCache:
    """Tensors in a folder, by a key that is a hash of all that they depend on. Several processes may share it.

    It only ever saves time. A tensor that is missing or damaged is computed again, and one that does not fit the
    budget or the disk is not kept. To make room, it deletes what earlier runs used longest ago, but nothing that this
    run has used: a run goes round its images, so it would always delete what it needs next.
    """

    def __init__(self, folder: Path, budget_bytes: float, reserved_bytes: float = RESERVED_BYTES) -> None:
        self.folder, self.budget_bytes, self.reserved_bytes = folder, budget_bytes, reserved_bytes
        self._start = time.time() - 1  # File times are coarser than the clock.
        self._has_warned = False

    def get(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        """The tensor that is stored under `key`, or else the result of `compute`, which is then stored."""
        path = self.folder / f"{key}{_SUFFIX}"
        with suppress(OSError, KeyError, safetensors.SafetensorError):
            features = safetensors.torch.load(path.read_bytes())["features"]
            with suppress(OSError):  # The folder may be read-only.
                os.utime(path)
            return features
        features = compute().contiguous()
        try:
            self._store(path, safetensors.torch.save({"features": features}))
        except (OSError, InputError) as error:
            if not self._has_warned:
                logger.warning("Not all features are cached, so this run is slower: %s", error)
            self._has_warned = True
        return features

    def _store(self, path: Path, content: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Features reveal much of their images.
        self._make_room(len(content))
        with open_atomically(path) as file:
            file.write(content)

    def _make_room(self, needed: int) -> None:
        entries = []
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # Another process has deleted it.
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        within_budget = self.budget_bytes - sum(size for _, size, _ in entries)
        on_disk = shutil.disk_usage(self.folder).free - self.reserved_bytes
        room = min(within_budget, on_disk)
        for last_use, size, path in sorted(entries):
            if room >= needed or last_use >= self._start:
                break
            path.unlink(missing_ok=True)
            room += size
        if room < needed:
            limit = "FEATURE_CACHE.GB is used up" if within_budget < on_disk else "the disk is nearly full"
            raise InputError(f"{limit}, in {self.folder}.")
