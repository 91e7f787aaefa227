"""What every backend must do. test_triton.py also runs this file under Triton's interpreter."""

import math
import os
from functools import partial
from importlib.util import find_spec

import pytest
import torch
from torch.testing import assert_close

from aqt.ops import deformable_attention
from aqt.ops.attention.registration import kernel_attention
from tests.ops.problems import make_problem

if os.environ.get("TRITON_INTERPRET") == "1":
    KERNELS = [("triton", "cpu")]
else:
    needs_gpu = pytest.mark.skipif(
        not (torch.cuda.is_available() and find_spec("triton")), reason="needs a GPU and Triton"
    )
    KERNELS = [("numba", "cpu"), pytest.param("triton", "cuda", marks=needs_gpu)]
kernels = pytest.mark.parametrize(("backend", "device"), KERNELS)
backends = pytest.mark.parametrize(("backend", "device"), [("reference", "cpu"), *KERNELS])

SHAPES = {
    "many queries": {"queries": 35},
    "few queries": {"queries": 2, "level_shapes": [(9, 11), (4, 5)]},
    "thin levels": {"level_shapes": [(1, 7), (6, 1)]},
    "odd sizes": {"heads": 3, "width": 13, "points": 3, "level_shapes": [(5, 3), (2, 2), (1, 1)], "batch": 1},
    "batch 65": {"batch": 65, "heads": 1, "width": 1, "points": 1, "level_shapes": [(2, 3)]},
}


def assert_matches_float64(problem, backend, tolerance=3e-6):
    """`tolerance` is relative to the largest entry. Half-precision results may be one step further off."""
    expected = problem.map(lambda tensor: tensor.cpu().double()).solve("reference")
    inputs = problem.value, problem.value, problem.locations, problem.weights
    for result, wanted, source in zip(problem.solve(backend), expected, inputs, strict=True):
        assert result.dtype == source.dtype
        rounding = torch.finfo(result.dtype).eps if result.element_size() == 2 else 0
        assert_close(result.cpu().double(), wanted, rtol=rounding, atol=tolerance * wanted.abs().max().item())


@backends
def test_samples_by_hand(backend, device):
    value = torch.tensor([1.0, 2.0, 4.0, 8.0, 16.0, 32.0], device=device).view(1, 6, 1, 1)
    samples = {
        (1 / 2, 1 / 4): 2,  # A cell's centre.
        (5 / 6, 3 / 4): 32,
        (1 / 3, 1 / 2): (1 + 2 + 8 + 16) / 4,
        (0, 3 / 4): 8 / 2,  # On the border, half of a sample is padding.
        (1, 0): 4 / 4,
        (-1 / 6, 1 / 2): 0,
    }
    locations = torch.tensor(list(samples), device=device).view(1, -1, 1, 1, 1, 2)
    weights = torch.full(locations.shape[:-1], 0.5, device=device)
    output = deformable_attention(value, [(2, 3)], locations, weights, backend=backend)
    assert_close(output.flatten().cpu(), 0.5 * torch.tensor(list(samples.values())))


@backends
@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes(backend, device, shape):
    assert_matches_float64(make_problem(device=device, **SHAPES[shape]), backend)


@kernels
def test_float64(backend, device):
    assert_matches_float64(make_problem(device=device, dtype=torch.float64), backend, tolerance=1e-14)


@backends
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_rounds_only_the_results(backend, device, dtype):
    problem = make_problem(device=device, dtype=dtype, queries=30, batch=1)
    with torch.autocast(device, dtype):
        assert_matches_float64(problem, backend)


@kernels
def test_non_contiguous_inputs(backend, device):
    problem = make_problem(device=device).map(lambda tensor: torch.stack([tensor, tensor], -1)[..., 0])
    assert not problem.grad_output.is_contiguous()
    assert_matches_float64(problem, backend)


@backends
@pytest.mark.parametrize("empty", ["batch", "queries", "points"])
def test_empty_inputs(backend, device, empty):
    problem = make_problem(device=device, **{empty: 0})
    inputs = problem.grad_output, problem.value, problem.locations, problem.weights
    assert_close(problem.solve(backend), [torch.zeros_like(tensor) for tensor in inputs], rtol=0, atol=0)


@backends
@pytest.mark.parametrize("axis", [0, 1])
def test_wild_locations_count_as_outside(backend, device, axis):
    wild = [math.nan, math.inf, -math.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 2.0**63, 1e5, 2.0, -1.0]
    problem = make_problem([(7, 7), (3, 2)], device=device, queries=len(wild), batch=1)
    moat = torch.full_like(problem.value, math.nan)  # A read just beyond `value` would poison the results.
    problem = problem._replace(value=torch.cat([moat, problem.value, moat])[1:2])
    problem.locations[0, :, :, :, 0, axis] = torch.tensor(wild, device=device)[:, None, None]
    output, grad_value, grad_locations, grad_weights = problem.solve(backend)
    assert not grad_locations[:, :, :, :, 0].any()
    assert not grad_weights[..., 0].any()

    others = problem._replace(locations=problem.locations[:, :, :, :, 1:], weights=problem.weights[..., 1:])
    results = output, grad_value, grad_locations[:, :, :, :, 1:], grad_weights[..., 1:]
    assert_close(results, others.solve("reference"), rtol=1e-5, atol=3e-5)


@kernels
def test_operator_is_registered_correctly(backend, device):
    problem = make_problem(device=device, batch=1, heads=1, queries=3)
    value, locations, weights = problem.leaves()
    sizes = [size for shape in problem.level_shapes for size in shape]
    report = torch.library.opcheck(kernel_attention, (value, sizes, locations, weights, backend))
    assert set(report.values()) == {"SUCCESS"}


@kernels
def test_compiles_once_for_all_sizes(backend, device):
    def attend(maps, locations, weights):
        level_shapes = [level.shape[1:3] for level in maps]
        value = torch.cat([level.flatten(1, 2) for level in maps], 1)
        return deformable_attention(value, level_shapes, locations, weights, backend=backend)

    def attend_to_maps(value, level_shapes, locations, weights, backend):
        levels = value.split([height * width for height, width in level_shapes], 1)
        maps = [level.unflatten(1, shape).clone() for level, shape in zip(levels, level_shapes, strict=True)]
        return compiled(maps, locations, weights)

    torch.compiler.reset()
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for level_shapes, queries in ([(9, 7), (5, 3)], 11), ([(12, 10), (6, 5)], 13):
            problem = make_problem(device=device, level_shapes=level_shapes, queries=queries)
            assert_close(problem.solve(backend, attend_to_maps), problem.solve(backend))


def test_tracing_records_the_reference():
    problem, other = make_problem(), make_problem(batch=3, queries=9)
    attend = partial(deformable_attention, level_shapes=problem.level_shapes)
    # torch.jit.trace is gone from PyTorch 2.16, but its tracer still serves fvcore's counting of operations.
    traced = torch.jit._trace.trace(lambda v, xy, w: attend(v, locations=xy, weights=w), problem.leaves())
    assert "aqt::" not in str(traced.graph)
    assert_close(traced(*other.leaves()), other.solve("reference")[0])


def test_other_devices_use_the_reference():
    problem = make_problem(device="meta")
    output = problem.solve(None)[0]
    assert output.shape == problem.grad_output.shape
    assert "aqt" not in output.grad_fn.name()


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("value", lambda value: value[:, 1:], "tokens, but level_shapes"),
        ("value", lambda value: value[0], r"value must be \[B"),
        ("value", lambda value: value[:1], r"locations must be \[B=1"),
        ("value", lambda value: value[:, :, :1], "heads=1"),
        ("value", lambda value: value.long(), "floating point"),
        ("locations", lambda locations: locations[..., :1], "locations must be"),
        ("locations", lambda locations: locations[:, :, :, :1], "levels=2"),
        ("weights", lambda weights: weights[:, 1:], "weights must be"),
        ("weights", lambda weights: weights.to("meta"), "one device"),
        ("level_shapes", lambda shapes: [(-height, -width) for height, width in shapes], "positive"),
        ("level_shapes", lambda shapes: [], "one or more"),
        ("level_shapes", torch.tensor, "not a tensor"),
    ],
)
def test_bad_arguments_are_named(field, spoil, message):
    problem = make_problem()
    arguments = problem._replace(**{field: spoil(getattr(problem, field))})[:4]
    with pytest.raises((ValueError, TypeError), match=message):
        deformable_attention(*arguments)


def test_maps_beyond_float32_resolution_are_refused():
    with pytest.raises(ValueError, match="cells apart"):
        make_problem(level_shapes=[(1, 2**24)], batch=0).solve(None)


def test_unknown_backend_is_named():
    with pytest.raises(ValueError, match="backend must be one of"):
        make_problem().solve("cuda")
