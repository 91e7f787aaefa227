"""A YAML recipe means what was typed, and nothing in it is evaluated."""

import pytest
from omegaconf import OmegaConf

import aqt
from aqt.config import dump_config, to_lazy
from aqt.config.classes import set_classes
from aqt.config.defaults import default_config
from aqt.config.keys import flatten, set_keys

REFERENCE = "${oc.env:AQT_SECRET}"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "recipe.yaml").write_text(text, encoding=encoding)
        return aqt.get_config(tmp_path / "recipe.yaml")

    return load


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        *[("OUTPUT_DIR", name, name) for name in ("1.10", "007", "2024_01", "12:30", "2024-13-45", "no", "0x1F")],
        ("DATASETS.TARGET", "[007, 1.10]", ("007", "1.10")),
        ("DATASETS.TARGET", "off", ("off",)),
        ("MODEL.WEIGHTS_CLASSES", "[yes, no]", ("yes", "no")),
        ("MODEL.COMPILE", "TRUE", True),
        ("SOLVER.AMP.ENABLED", "no", False),
        ("SOLVER.MAX_ITER", "12_000", 12000),
        ("SOLVER.STEPS", "[8e3, '9000', .5]", (8000.0, 9000, 0.5)),
        ("MODEL.ANCHOR_GENERATOR.SIZES", "[[32, 64], [128]]", [[32, 64], [128]]),
        ("MODEL.FPN.IN_FEATURES", "[res2, res3]", ["res2", "res3"]),
    ],
)
def test_values_are_read_by_their_key_s_type(load, key, typed, expected):
    cfg = load(f"{key}: {typed}")
    assert repr(flatten(cfg)[key]) == repr(expected)
    assert load(dump_config(cfg)) == cfg


def test_empty_sections_anchors_and_merges(load):
    cfg = load("SOLVER:\n  # BASE_LR: 1\n  AMP: &off {ENABLED: false}\nINPUT:\n  CROP: {<<: *off}\nMODEL:\n")
    assert (cfg.SOLVER.AMP.ENABLED, cfg.INPUT.CROP.ENABLED) == (False, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOLVER: {MAX_ITER: 1}\nSEED: 1\nSOLVER: {GAMMA: 1}", "'SOLVER' is given again in line 3"),
        ("SEED: 010", "SEED takes"),
        ("SEED: 1e999", "SEED takes"),
        ("SOLVER.BASE_LR: 0,001", "BASE_LR takes"),
        ("SOLVER:\xa0\n  GAMMA: 1\nSEED: 1", "line 2.* no-break spaces"),
        ("SOLVER:\n\xa0\xa0GAMMA: 1", r"no config key \\xa0\\xa0GAMMA"),
        ("SOLVER:\n\tGAMMA: 1", r"line 2.*\\t"),
        ('OUTPUT_DIR: "a\\0"', "OUTPUT_DIR takes"),
        ("OUTPUT_DIR: !!binary aGk=", "OUTPUT_DIR takes"),
        ("OUTPUT_DIR: !include other.yaml", "not plain YAML"),
        ("_BASE_: lazy/foggy/aqt.py", "_BASE_ takes .yaml or .yml files"),
        ("_BASE_:", "_BASE_ takes"),
    ],
)
def test_ambiguous_recipes_name_the_cause(load, text, message):
    with pytest.raises(aqt.InputError, match=f"recipe.yaml.*{message}"):
        load(text)


def test_a_windows_code_page(load):
    with pytest.raises(aqt.InputError, match="save it as UTF-8"):
        load("OUTPUT_DIR: Straße", "cp1252")


def test_no_key_reads_the_environment_or_names_a_callable(monkeypatch):
    monkeypatch.setenv("AQT_SECRET", "hunter2")
    cfg, call = default_config(), {"_target_": "os.getcwd"}
    for key, default in flatten(cfg).items():
        if key.split(".")[0] in ("MODEL", "DATASETS", "INPUT", "SOLVER", "OUTPUT_DIR") and (
            not isinstance(default, int | float)
        ):
            for value in ([call], [[call]]):
                with pytest.raises(aqt.InputError, match="takes a value like"):
                    set_keys(cfg, {key: value}, "recipe")
            try:
                set_keys(cfg, {key: REFERENCE}, "recipe")
            except aqt.InputError as error:
                assert key in str(error)
    tree = to_lazy(cfg)
    set_classes(tree, [REFERENCE, f"\\{REFERENCE}", "a\\b"])
    resolved = OmegaConf.to_container(tree, resolve=True)
    assert "hunter2" not in str(resolved) and resolved["train"]["output_dir"] == REFERENCE
    records = resolved["dataloader"]["train"]["records"]
    assert records["datasets"] == [REFERENCE] and records["class_names"] == [REFERENCE, f"\\{REFERENCE}", "a\\b"]


def test_a_name_that_omegaconf_cannot_hold():
    with pytest.raises(aqt.InputError, match="Rename it"):
        set_classes(to_lazy(default_config()), ["???"])
