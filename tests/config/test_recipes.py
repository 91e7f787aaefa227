"""The recipes hold the paper's settings."""

import pytest
from detectron2.config import instantiate
from omegaconf import OmegaConf

import aqt
from aqt.config import to_lazy
from aqt.config.loading import RECIPES
from aqt.config.validation import check_yaml
from tests import tiny


def weights(cfg):
    return [cfg.MODEL.ADAPTATION[f"{name.upper()}_WEIGHT"] for name in tiny.ALIGNMENTS]


@pytest.mark.parametrize(
    ("name", "classes", "refinement", "loss_weights", "gamma", "source_images", "target_images"),
    [
        ("foggy", 8, True, [0.1, 0.1, 0.1, 0], 0, 2975, 2975),
        ("bdd100k", 8, False, [0.1, 1e-5, 1e-4, 0.1], 2, 2975, 36728),
        ("sim10k", 1, False, [0.1, 1e-5, 1e-4, 0.1], 2, 10000, 2975),
    ],
)
def test_benchmarks(name, classes, refinement, loss_weights, gamma, source_images, target_images):
    source_only, adapted, oracle = (aqt.get_config(f"{name}/{kind}.yaml") for kind in ("source_only", "aqt", "oracle"))
    assert weights(adapted) == loss_weights
    assert weights(source_only) == weights(oracle) == [0] * 4
    assert (gamma, name == "foggy") == (adapted.MODEL.ADAPTATION.GAMMA, adapted.DATALOADER.SHARED_ORDER)
    assert (adapted.DATASETS.TRAIN, adapted.DATASETS.TARGET) == (
        source_only.DATASETS.TRAIN,
        oracle.DATASETS.TRAIN,
    )
    epochs = (
        (source_only, 8, source_images),
        (adapted, 4, max(source_images, target_images)),
        (oracle, 8, target_images),
    )
    for cfg, batch, images in epochs:
        steps = images // batch
        assert (batch, 50 * steps) == (cfg.SOLVER.IMS_PER_BATCH, cfg.SOLVER.MAX_ITER)
        assert (classes, refinement) == (cfg.MODEL.DETECTOR.NUM_CLASSES, cfg.MODEL.DETECTOR.BOX_REFINEMENT)
        assert not cfg.MODEL.LOSS.IOU_AWARE and not cfg.SOLVER.BURN_IN
        schedule = instantiate(to_lazy(cfg).lr_multiplier)
        assert [schedule(step / (50 * steps)) for step in (0, 40 * steps - 1, 40 * steps)] == [1, 1, 0.1]


def test_every_row_of_the_ablation():
    rows = {path.stem: aqt.get_config(path) for path in (RECIPES / "foggy/ablation").glob("*.yaml")}
    assert len(rows) == 10
    for name, cfg in rows.items():
        refines = name in ("box_refinement", "two_stage")
        assert weights(cfg) == [*(0.1 * (refines or query in name) for query in tiny.ALIGNMENTS[:3]), 0]
        assert (refines, name == "two_stage") == (
            cfg.MODEL.DETECTOR.BOX_REFINEMENT,
            cfg.MODEL.DETECTOR.TWO_STAGE,
        )


@pytest.mark.parametrize("family", ["small", "demo", "detr"])
def test_baselines_differ_from_aqt_in_adaptation_alone(family):
    source_only, adapted = (aqt.get_config(f"{family}/{kind}.yaml") for kind in ("source_only", "aqt"))
    assert any(weights(adapted)) and not any(weights(source_only))
    source_only.MODEL.ADAPTATION, source_only.OUTPUT_DIR = adapted.MODEL.ADAPTATION, adapted.OUTPUT_DIR
    source_only.SOLVER.BURN_IN = adapted.SOLVER.BURN_IN
    assert source_only == adapted


@pytest.mark.parametrize("name", ["foggy", "bdd100k", "sim10k"])
def test_the_coco_detr_has_one_plus_for_every_shift(name):
    measured, cfg = aqt.get_config("detr/plus.yaml"), aqt.get_config(f"{name}/plus_detr.yaml")
    assert (cfg.MODEL.TEACHER, cfg.INPUT.STRONG) == (measured.MODEL.TEACHER, measured.INPUT.STRONG)
    assert weights(cfg) == weights(measured)


def test_all_recipes_are_valid_and_lazy_ones_equal_their_yaml():
    for path in RECIPES.rglob("*.yaml"):
        check_yaml(aqt.get_config(path))
    lazy_files = list((RECIPES / "lazy").glob("*/*.py"))
    assert len(lazy_files) == 24
    for path in lazy_files:
        from_yaml = to_lazy(aqt.get_config(path.relative_to(RECIPES / "lazy").with_suffix(".yaml")))
        assert OmegaConf.to_container(aqt.get_config(path), resolve=True) == OmegaConf.to_container(
            from_yaml, resolve=True
        )


def test_learning_rates_and_frozen_stages():
    model = tiny.model()
    optimizer = instantiate({**to_lazy(aqt.get_config("foggy/aqt.yaml")).optimizer, "model": model})
    rates = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
    assert {group["weight_decay"] for group in optimizer.param_groups} == {1e-4}
    for name, parameter in model.named_parameters():
        if ".stem." in name or ".res2." in name:
            assert parameter not in rates
        else:
            is_slow = any(part in name for part in (".res3.", "attention.offsets.", "queries.reference."))
            assert rates[parameter] == pytest.approx(2e-5 if is_slow else 2e-4), name
