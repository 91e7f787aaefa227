"""Runs the GPU tests on the CPU, under pretend_cuda, which has PyTorch's CUDA autocast rules and device checks."""

import os
import subprocess
import sys

from tests.conftest import REPOSITORY
from tests.pretend_cuda import test_pretend_cuda

pytestmark = test_pretend_cuda.pytestmark


def pytest_output(capability, *arguments, interpreted):
    """In a process of its own, since Triton chooses between compiling and interpreting as it defines a kernel."""
    pretend = [sys.executable, "tests/pretend_cuda/run.py", "--capability", capability]
    command = [*pretend, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    environment = os.environ | {"TRITON_INTERPRET": str(int(interpreted))}
    run = subprocess.run(command, env=environment, cwd=REPOSITORY, capture_output=True, text=True)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
    return run.stdout


def test_the_commands_in_bfloat16_where_triton_cannot_launch():
    output = pytest_output("9.0", "tests/gpu/test_commands.py", interpreted=False)
    assert output.count("UserWarning: Triton cannot run") == 1


def test_plus_in_float16():
    pytest_output("7.5", "tests/gpu/test_commands.py", "-k", "plus and detr", interpreted=False)


def test_the_triton_kernel_and_its_fallback():
    output = pytest_output("8.0", "tests/gpu/test_attention.py", interpreted=True)
    assert "Triton cannot run" not in output
