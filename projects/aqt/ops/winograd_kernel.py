"""The tile transforms of Winograd's convolution F(4x4, 3x3) (Lavin and Gray, CVPR 2016), for the CPU.

Each transform is a 6 x n matrix M. It takes the n x n patch p of a channels-last map at every fourth cell
to the 6 x 6 spectrum M p M^T. Its adjoint takes a spectrum s back to M^T s M.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from aqt.ops import simd
from aqt.ops.compilation import compile_job
from aqt.ops.simd import load, pointer, store
from aqt.ops.threads import run_on_threads
from aqt.ops.winograd_layout import LANES

TILE = 4

# These points lose fewer digits than the textbook's 0, ±1, ±2.
_POINTS = np.array([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2])


def _evaluation(terms: int) -> np.ndarray:
    """[6, terms]: evaluates a polynomial at the points and at infinity."""
    return np.vstack((np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]))


# Each matrix, and how far before its tile a patch starts.
_TRANSFORMS = {
    "input": (np.linalg.inv(_evaluation(6)).T.round(12), 1),
    "weight": (_evaluation(3), 0),
    "output": (_evaluation(TILE), 0),
}


def tile_count(cells: int) -> int:
    return -(-cells // TILE)


def to_spectra(maps: Tensor, kind: str) -> Tensor:
    """Contiguous [B, H, W, C] to [36, tiles, C]."""
    batch, height, width, channels = maps.shape
    spectra = maps.new_empty(36, batch * tile_count(height) * tile_count(width), channels)
    _launch(_compile(kind, False), maps, spectra, first_row=0, row_step=1)
    return spectra


def from_spectra(spectra: Tensor, kind: str, shape: tuple[int, ...], bias: Tensor | None = None) -> Tensor:
    """The adjoint: contiguous [36, tiles, C] to `shape`, [B, H, W, C], plus any `bias` [C]."""
    kernel = _compile(kind, True)
    if kind != "input":
        maps = spectra.new_empty(shape)
        _launch(kernel, maps, spectra, first_row=0, row_step=1, bias=bias)
        return maps
    # These patches overlap and are summed. Every second row of them can go at once, in a fixed order.
    maps = spectra.new_zeros(shape)
    for first_row in (0, 1):
        _launch(kernel, maps, spectra, first_row=first_row, row_step=2)
    return maps


def _launch(
    kernel: Any, maps: Tensor, spectra: Tensor, first_row: int, row_step: int, bias: Tensor | None = None
) -> None:
    addresses = (maps.data_ptr(), spectra.data_ptr(), 0 if bias is None else bias.data_ptr())
    job = np.array([0, *addresses, *maps.shape, first_row, row_step], dtype=np.int64)
    run_on_threads(kernel.address, job.ctypes.data, torch.get_num_threads())


@cache
def _compile(kind: str, adjoint: bool) -> Any:
    """A task is one row of tiles. The job's first number counts the tasks taken."""
    transform, margin = _TRANSFORMS[kind]
    side = transform.shape[1]
    overlaps = side > TILE
    matrix = np.ascontiguousarray(transform.T if adjoint else transform, dtype=np.float32)
    outputs, inputs = matrix.shape
    block = 36 * LANES

    def kernel(address: Any) -> None:
        job = numba.carray(address, 10, np.int64)
        maps, spectra, bias = (
            pointer(job[1], np.float32),
            pointer(job[2], np.float32),
            pointer(job[3], np.float32),
        )
        batch, height, width, channels, first_row, row_step = job[4], job[5], job[6], job[7], job[8], job[9]
        rows, columns = (height + TILE - 1) // TILE, (width + TILE - 1) // TILE
        plane = batch * rows * columns * channels
        given, half = simd.stack_array(np.float32, block), simd.stack_array(np.float32, block)
        zero = simd.zeros(np.float32, LANES)

        while True:
            task = simd.fetch_and_increment(pointer(job.ctypes.data, np.int64), 0)
            image, row = task // rows, task % rows
            if image >= batch:
                break
            if row % row_step != first_row:
                continue
            for column in range(columns):
                top, left = row * TILE - margin, column * TILE - margin
                for channel in range(0, channels, LANES):
                    tile = (task * columns + column) * channels + channel
                    corner = ((image * height + top) * width + left) * channels + channel

                    for i in range(inputs):
                        for j in range(inputs):
                            value = zero
                            if adjoint:
                                value = load(spectra, (i * 6 + j) * plane + tile, LANES)
                            elif 0 <= top + i < height and 0 <= left + j < width:
                                value = load(maps, corner + (i * width + j) * channels, LANES)
                            store(given, (i * 6 + j) * LANES, value)

                    for j in range(inputs):
                        for i in range(outputs):
                            value = zero
                            for k in range(inputs):
                                if matrix[i, k] != 0:
                                    value = value + matrix[i, k] * load(given, (k * 6 + j) * LANES, LANES)
                            store(half, (i * 6 + j) * LANES, value)

                    start = load(bias, channel, LANES) if job[3] else zero
                    for i in range(outputs):
                        for j in range(outputs):
                            value = start
                            for k in range(inputs):
                                if matrix[j, k] != 0:
                                    value = value + matrix[j, k] * load(half, (i * 6 + k) * LANES, LANES)
                            if not adjoint:
                                store(spectra, (i * 6 + j) * plane + tile, value)
                            elif 0 <= top + i < height and 0 <= left + j < width:
                                cell = corner + (i * width + j) * channels
                                store(maps, cell, value + load(maps, cell, LANES) if overlaps else value)

    return compile_job(kernel, f"{kind}_{'adjoint' if adjoint else 'transform'}_{LANES}")
