"""Time deformable attention, forward + backward, beside the peers that are installed.

    python benchmarks/attention.py [cpu|cuda]

Peers: transformers' grid_sample version; on the CPU, torch-ms-deform-attn; on a GPU, deformops and the
original CUDA kernel (Deformable DETR's `MultiScaleDeformableAttention` extension).
"""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import torch
from tabulate import tabulate
from torch import Tensor

from aqt.ops import deformable_attention

LEVEL_SHAPES = [(84, 167), (42, 84), (21, 42), (11, 21)]  # Of a 666x1332 image.
HEADS, HEAD_WIDTH, POINTS, DECODER_QUERIES = 8, 32, 4, 300
OFFSET_CELLS = 2.0  # Standard deviation of a sample's offset from its reference point.
IM2COL_STEP = 64  # The original's default.
ROUNDS = 7

# (value, locations, weights, grad_output) -> the output and the three gradients
Step = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, ...]]


def make_inputs(stage: str, batch: int, dtype: torch.dtype, device: str) -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    centres = [[(torch.arange(size) + 0.5) / size for size in shape] for shape in LEVEL_SHAPES]
    cells = torch.cat([torch.cartesian_prod(*axes).flip(1) for axes in centres])
    references = cells if stage == "encoder" else torch.rand(DECODER_QUERIES, 2)
    samples = (batch, len(references), HEADS, len(LEVEL_SHAPES), POINTS)
    offsets = OFFSET_CELLS * torch.randn(*samples, 2) / torch.tensor(LEVEL_SHAPES).flip(1)[:, None]
    value = torch.randn(batch, len(cells), HEADS, HEAD_WIDTH, dtype=dtype)
    locations = references[:, None, None, None] + offsets
    weights = torch.randn(samples).flatten(3).softmax(3).view(samples)
    grad_output = torch.randn(batch, len(references), HEADS * HEAD_WIDTH, dtype=dtype)
    return *(x.to(device).requires_grad_() for x in (value, locations, weights)), grad_output.to(device)


def with_backward(attend: Callable[..., Tensor]) -> Step:
    def step(value: Tensor, locations: Tensor, weights: Tensor, grad_output: Tensor) -> tuple[Tensor, ...]:
        output = attend(value, locations, weights)
        return output, *torch.autograd.grad(output, (value, locations, weights), grad_output)

    return step


def find_contenders(device: str, dtype: torch.dtype) -> dict[str, Step]:
    """Only deformops takes half-precision values with float32 locations, as autocast gives them."""
    shapes = torch.tensor(LEVEL_SHAPES, device=device)
    starts = shapes.prod(1).cumsum(0) - shapes.prod(1)
    steps = {"aqt": with_backward(lambda v, xy, w: deformable_attention(v, LEVEL_SHAPES, xy, w))}
    if device != "cpu":
        with suppress(ImportError):
            from deformops.registry import msda

            steps["deformops"] = with_backward(lambda v, xy, w: msda(v, shapes, starts, xy, w.to(dtype)))
    if dtype != torch.float32:
        return steps

    with suppress(ImportError):
        from transformers.models.deformable_detr.modeling_deformable_detr import MultiScaleDeformableAttention

        module = MultiScaleDeformableAttention()
        steps["grid_sample"] = with_backward(
            lambda v, xy, w: module(v, shapes, LEVEL_SHAPES, starts, xy, w, IM2COL_STEP)
        )
    with suppress(ImportError):
        if device == "cpu":
            from torch_ms_deform_attn import ms_deform_attn

            steps["torch-ms-deform-attn"] = with_backward(lambda v, xy, w: ms_deform_attn(v, shapes, starts, xy, w))
        else:
            import MultiScaleDeformableAttention as original

            steps["original CUDA"] = lambda v, xy, w, grad: (
                original.ms_deform_attn_forward(v, shapes, starts, xy, w, IM2COL_STEP),
                *original.ms_deform_attn_backward(v, shapes, starts, xy, w, grad, IM2COL_STEP),
            )
    return steps


def milliseconds(step: Step, inputs: tuple[Tensor, ...]) -> float:
    """Of one step. A GPU runs several in a row, so that waiting for it is a small part of the time."""
    on_gpu = inputs[0].is_cuda
    calls = 20 if on_gpu else 1
    start = time.perf_counter()
    for _ in range(calls):
        step(*inputs)
    if on_gpu:
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / calls


def relative_difference(results: tuple[Tensor, ...], ours: tuple[Tensor, ...]) -> float:
    """The mean, not the maximum: on a cell's edge, rounding picks one of two valid location gradients."""
    return max(((a - b).abs().mean() / b.abs().mean()).item() for a, b in zip(results, ours, strict=True))


def measure(device: str) -> list[dict]:
    """A row for each stage, dtype and implementation. `ratio` is its median time over ours."""
    batch, dtypes = (1, [torch.float32]) if device == "cpu" else (4, [torch.float32, torch.bfloat16])
    rows = []
    for dtype in dtypes:
        steps = find_contenders(device, dtype)
        for stage in "encoder", "decoder":
            inputs = make_inputs(stage, batch, dtype, device)
            ours = steps["aqt"](*inputs)
            differences = {name: relative_difference(step(*inputs), ours) for name, step in steps.items()}
            rounds = [{name: milliseconds(step, inputs) for name, step in steps.items()} for _ in range(ROUNDS)]
            medians = {name: statistics.median(times[name] for times in rounds) for name in steps}
            rows += [
                {
                    "stage": stage,
                    "batch": batch,
                    "dtype": str(dtype).removeprefix("torch."),
                    "implementation": name,
                    "ms": medians[name],
                    "ratio": medians[name] / medians["aqt"],
                    "difference": differences[name],
                }
                for name in steps
            ]
    return rows


if __name__ == "__main__":
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    print(tabulate(measure(sys.argv[1] if sys.argv[1:] else default_device), headers="keys", floatfmt=".4g"))
