"""The GPU's code path, most of it with no GPU."""

import pytest
import torch

from aqt.engine import run_training
from aqt.engine.building import compile_layers
from benchmarks.counts import count
from tests import tiny


@pytest.mark.parametrize("variant", ["plain", "two_stage"])
def test_the_host_waits_only_for_matching_and_for_the_metrics(variant):
    overrides = tuple(tiny.pairs(tiny.MODEL | tiny.VARIANTS[variant] | {"MODEL.DEVICE": "meta"}))
    assert count("training", 2, height=48, width=64, overrides=overrides)["waits"] == 2
    assert count("inference", 2, height=48, width=64, overrides=overrides)["waits"] == 0


def test_compiled_layers_compute_the_same_and_survive_new_image_sizes():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    eager, compiled = tiny.model(), tiny.model()
    compile_layers(compiled, backend=backend, fullgraph=True)
    counts = []
    for height, width in ((136, 216), (168, 152), (200, 312), (152, 280)):
        batch = [tiny.source_image(2, (height, width)), tiny.target_image((height - 20, width - 30))]
        torch.testing.assert_close(compiled(batch), eager(batch), rtol=1e-4, atol=1e-5)
        counts.append(len(graphs))
    assert counts[0] == counts[-1] > 0


@tiny.needs_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_run_on_a_gpu_follows_the_cpu_s(scenes, tmp_path, precision):
    on_gpu = {"MODEL.DEVICE": "cuda", "SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": precision}
    steps = {"SOLVER.MAX_ITER": 20, "SOLVER.BASE_LR": 1e-6}
    run_training(tiny.run_config(scenes, tmp_path / "cpu", steps))
    run_training(tiny.run_config(scenes, tmp_path / "gpu", steps | on_gpu))
    on_cpu = tiny.logged_losses(tmp_path / "cpu")["total_loss"]
    assert tiny.logged_losses(tmp_path / "gpu")["total_loss"] == pytest.approx(on_cpu, rel=0.2)
