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


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bfloat16"), *(pytest.param("cuda", name, marks=tiny.needs_gpu) for name in ("bfloat16", "float16"))],
)
@pytest.mark.parametrize("variant", ["two_stage", "detr"])
def test_plus_runs_in_half_precision(scenes, tmp_path, variant, device, precision):
    settings = {"MODEL.DEVICE": device, "SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": precision, "VIS_PERIOD": 9}
    settings |= {
        "SOLVER.MAX_ITER": 12 if precision == "float16" else 2,
        "DATASETS.TEST": "",
        "DATASETS.TEST_IMAGES": "",
    }
    run_training(tiny.run_config(scenes, tmp_path, tiny.PLUS | tiny.VARIANTS[variant] | settings))
    assert tiny.logged_losses(tmp_path)["loss_pseudo_labels"] > 0


@pytest.mark.parametrize(
    ("device", "precision", "least_cosine"),
    [
        ("cpu", "bfloat16", 0.8),
        *(pytest.param("cuda", name, 0.8, marks=tiny.needs_gpu) for name in ("bfloat16", "float16")),
        pytest.param("cuda", "float32", 0.99, marks=tiny.needs_gpu),
    ],
)
def test_a_resumed_run_moves_the_weights_as_float32_on_the_cpu_does(scenes, tmp_path, device, precision, least_cosine):
    def weights(folder, settings):
        for steps in (1, 12):  # float16 skips a few steps while its loss scale settles.
            schedule = {"SOLVER.MAX_ITER": steps, "SOLVER.STEPS": [], "SOLVER.BASE_LR": 1e-5}
            run_training(tiny.run_config(scenes, folder, schedule | settings), resume=True)
            yield torch.cat([weight.cpu().flatten() for weight in tiny.saved(folder)["model"].values()])

    start, exact = weights(tmp_path / "exact", {})
    settings = {"MODEL.DEVICE": device, "SOLVER.AMP.ENABLED": True, "SOLVER.AMP.DTYPE": precision}
    _, moved = weights(tmp_path / "other", settings)
    assert torch.cosine_similarity(moved - start, exact - start, dim=0) > least_cosine
