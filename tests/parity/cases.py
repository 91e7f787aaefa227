"""Rebuild the weights and inputs of a parity case from its JSON file.

Each file records what the authors' code (github.com/weii41392/AQT, commit a1cf9c9) computes at full
size, in float64 with dropout 0. Weights are too large to store, so each is drawn from a seeded generator.
"""

import zlib

import numpy as np
import torch


def _stream(case: dict, name: str) -> np.random.RandomState:
    # RandomState, unlike Generator, promises the same numbers in every NumPy release.
    return np.random.RandomState(zlib.crc32(f"{case['seed']}/{name}".encode()))


def state_dict(case: dict) -> dict[str, torch.Tensor]:
    """Weights under the authors' key names. Tied keys hold the same tensor."""
    weights = {}
    for key, (shape, mean, std) in case["weights"].items():
        values = mean + std * _stream(case, key).standard_normal(shape)
        weights[key] = torch.from_numpy(values.astype(np.float32))
    return weights | {key: weights[original] for key, original in case["tied"].items()}


def image(case: dict, name: str) -> torch.Tensor:
    """A uint8 RGB image [3, H, W]: coarse blocks of colour under fine noise."""
    height, width = case["images"][name]["size"]
    stream = _stream(case, name)
    blocks = stream.randint(0, 200, (3, height // 16 + 1, width // 16 + 1))
    coarse = blocks.repeat(16, axis=1).repeat(16, axis=2)[:, :height, :width]
    return torch.from_numpy((coarse + stream.randint(0, 56, coarse.shape)).astype(np.uint8))


def probe(case: dict, key: str) -> torch.Tensor:
    """The fixed random direction onto which the gradient of weight `key` is projected."""
    return torch.from_numpy(_stream(case, f"probe/{key}").standard_normal(case["weights"][key][0]))
