"""Deformable attention uses Triton on a GPU, and goes on where Triton cannot compile or launch."""

import subprocess
import warnings

import pytest
import torch

from aqt.ops.attention import gpu_backend, triton_backend
from tests import tiny
from tests.ops.problems import make_problem

pytestmark = tiny.needs_gpu


@pytest.fixture(autouse=True)
def untried_triton(monkeypatch):
    monkeypatch.setattr(gpu_backend, "triton_has_failed", False)


def fail_with(monkeypatch, direction, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(triton_backend, direction, fail)


def test_triton_is_the_default():
    assert "aqt" in make_problem(device="cuda").solve(None)[0].grad_fn.name()
    assert not gpu_backend.triton_has_failed


def test_a_model_in_mixed_precision_learns_the_same_with_and_without_it(monkeypatch):
    model = tiny.model({"MODEL.DEVICE": "cuda", "MODEL.DETECTOR.ENCODER_LAYERS": 1, "MODEL.DETECTOR.POINTS": 1})
    batch = [tiny.source_image(size=(16, 24)), tiny.target_image((16, 16))]

    def gradient():
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            losses = model(batch)
        sum(losses.values()).backward()
        return torch.cat([each.grad.flatten() for each in model.detector.encoder.parameters()])

    with_triton = gradient()
    assert not gpu_backend.triton_has_failed
    monkeypatch.setattr(gpu_backend, "triton_has_failed", True)
    assert torch.cosine_similarity(with_triton, gradient(), dim=0) > 0.98


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_pytorch_takes_over_and_says_so_once(monkeypatch, direction, dtype):
    fail_with(monkeypatch, direction, subprocess.CalledProcessError(1, "gcc"))
    problem = make_problem(device="cuda", dtype=dtype)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        results = [problem.solve(None) for _ in range(2)]
    assert ["gcc" in str(each.message) for each in said if "Triton cannot" in str(each.message)] == [True]
    tolerance = 1e-4 if dtype == torch.float32 else 3e-2
    torch.testing.assert_close(results, [problem.solve("reference")] * 2, rtol=tolerance, atol=tolerance)


def test_a_backend_that_was_asked_for_is_never_replaced(monkeypatch):
    fail_with(monkeypatch, "forward", RuntimeError("no cuda.h"))
    with pytest.raises(RuntimeError, match=r"no cuda\.h"):
        make_problem(device="cuda").solve("triton")


def test_running_out_of_memory_is_not_blamed_on_triton(monkeypatch):
    fail_with(monkeypatch, "forward", torch.OutOfMemoryError())
    with pytest.raises(torch.OutOfMemoryError):
        make_problem(device="cuda").solve(None)
    assert not gpu_backend.triton_has_failed
