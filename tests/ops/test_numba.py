"""How the CPU kernel lives with threads, forks and its cache."""

import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from aqt.ops import threads
from tests.conftest import REPOSITORY
from tests.ops.problems import make_problem

FIRST_CALL = """
import sys, torch, importlib.util as modules
sys.modules["aqt"] = modules.module_from_spec(modules.find_spec("aqt"))  # Skips the rest of the package.
from aqt.ops import deformable_attention
assert not {"detectron2", "numba", "triton"} & set(sys.modules)
locations, weights = torch.full((1, 1, 1, 1, 1, 2), 0.5), torch.ones(1, 1, 1, 1, 1)
assert deformable_attention(torch.full((1, 1, 1, 1), 3.0), [(1, 1)], locations, weights).item() == 3
assert "torch._dynamo" not in sys.modules
from aqt.ops.attention.numba_kernel import compile_kernel
print(compile_kernel("float32", 1, 1, False).cache_hits)
"""


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def cache_hits_of_new_processes(count, **environment):
    command, environment = [sys.executable, "-c", FIRST_CALL], os.environ | environment
    processes = [
        subprocess.Popen(command, env=environment, cwd=REPOSITORY, stdout=subprocess.PIPE) for _ in range(count)
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * count
    return [int(output) for output in outputs]


@pytest.mark.parametrize("openmp", [True, False])
def test_same_bits_on_any_number_of_threads(set_threads, monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp_parallel", lambda: None)
    problem = make_problem(batch=3, queries=2000)
    set_threads(1)
    expected = problem.solve("numba")
    for count in 2, 5:
        set_threads(count)
        assert_close(problem.solve("numba"), expected, rtol=0, atol=0)
        assert torch.get_num_threads() == count


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_starts_no_threads_beside_pytorchs(set_threads, monkeypatch):
    monkeypatch.delattr(threads, "ThreadPoolExecutor")
    set_threads(2)
    problem = make_problem()
    torch.ones(1_000_000).sum()  # Starts PyTorch's pool.
    before = set(os.listdir("/proc/self/task"))  # noqa: PTH208
    problem.solve("numba")
    assert set(os.listdir("/proc/self/task")) <= before  # noqa: PTH208


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_runs_in_a_worker_forked_after_use(set_threads):
    def attend(problem):
        return problem.solve("numba")[0].detach()

    set_threads(2)
    problem = make_problem()
    expected = attend(problem)
    loader = torch.utils.data.DataLoader(
        [problem],
        batch_size=None,
        collate_fn=attend,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), [expected], rtol=0, atol=0)


def test_processes_that_start_together_leave_a_usable_cache(tmp_path):
    cache_hits_of_new_processes(2, NUMBA_CACHE_DIR=str(tmp_path))
    assert cache_hits_of_new_processes(1, NUMBA_CACHE_DIR=str(tmp_path)) == [1]


def test_compiles_without_a_writable_folder(monkeypatch):
    from numba.core.caching import _CacheLocator

    from aqt.ops.attention.numba_kernel import compile_kernel

    def refuse(locator):
        raise PermissionError("read-only")

    problem = make_problem(level_shapes=[(2, 3)], width=1, points=1)
    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr("aqt.ops.attention.numba_backend.compile_kernel", compile_kernel.__wrapped__)
    assert_close(problem.solve("numba"), problem.solve("reference"))
