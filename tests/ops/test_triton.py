"""What can be proved of the GPU kernels without a GPU, and the absence of synchronisation with one."""

import os
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.conftest import REPOSITORY
from tests.ops.problems import make_problem

triton = pytest.importorskip("triton", reason="Triton is not installed")


def compile_instead_of_launching(monkeypatch, capability):
    """Returns a set for each kernel, which collects the variants that launches ask for."""
    from triton.backends.compiler import GPUTarget

    from aqt.ops.attention import triton_backend

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: None,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)

    def warm_up(kernel, variants, *arguments, **constants):
        variants.add(kernel.warmup(*arguments, grid=None, **constants))

    compiled = {"forward_kernel": set(), "backward_kernel": set()}
    for name, variants in compiled.items():
        launcher = partial(warm_up, getattr(triton_backend, name), variants)
        monkeypatch.setattr(triton_backend, name, defaultdict(lambda launcher=launcher: launcher))
    return compiled.values()


def test_backend_tests_pass_under_the_interpreter():
    tests = Path(__file__).with_name("test_attention.py")
    command = [sys.executable, "-m", "pytest", tests, "-q", "-p", "no:cacheprovider"]
    run = subprocess.run(
        [
            *command,
            "-k",
            "triton and not compiles and not registered",
        ],  # Those two do not depend on the kernel.
        env=os.environ | {"TRITON_INTERPRET": "1"},
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [(80, torch.float16), (90, torch.float32), (90, torch.bfloat16)],
)
def test_one_binary_serves_every_image_size(monkeypatch, capability, dtype):
    kernels = compile_instead_of_launching(monkeypatch, capability)
    for level_shapes, batch, queries in (
        ([(5, 7), (3, 2)], 2, 5),
        ([(16, 1), (1, 32)], 1, 16),
        ([(1, 1)] * 2, 16, 1),
    ):
        make_problem(level_shapes, batch, queries, dtype=dtype).solve("triton")
    for variants in kernels:
        (variant,) = variants
        assert variant.asm["cubin"]
        assert f".target sm_{capability}" in variant.asm["ptx"]
        assert "ld.global.v" in variant.asm["ptx"], "loads are no longer vectorised"


def test_cpu_tensors_are_refused():
    with pytest.raises(ValueError, match="needs tensors on a GPU"):
        make_problem().solve("triton")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_is_the_gpu_default_and_never_synchronises():
    problem = make_problem(device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        output = problem.solve(None)[0]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert "aqt" in output.grad_fn.name()
