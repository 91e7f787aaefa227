import pytest
from detectron2.config import instantiate

import aqt
from aqt.config import dump_config
from aqt.config.reference import with_current_tables
from tests.conftest import REPOSITORY


def write(folder, text, name="recipe.yaml", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("SOLVER.BASE_LR", "1e-4", 1e-4),
        ("SOLVER.BASE_LR", 2, 2.0),
        ("SOLVER.MAX_ITER", "1e3", 1000),
        ("SOLVER.STEPS", "(10, 20)", (10, 20)),
        ("SOLVER.STEPS", "10", (10,)),
        ("SOLVER.AMP.ENABLED", "false", False),
        ("OUTPUT_DIR", "2024", "2024"),
        ("MODEL.WEIGHTS", "", ""),
        ("DATASETS.TARGET", "2024", ("2024",)),
        ("DATASETS.TARGET", "night, rain/it's here", ("night, rain/it's here",)),
        ("DATASETS.TARGET", "('a', 'b')", ("a", "b")),
        ("DATASETS.TARGET", "()", ()),
    ],
)
def test_overrides_take_the_key_s_type(key, given, expected):
    value = aqt.get_config("foggy/aqt.yaml", [key, given])
    for part in key.split("."):
        value = value[part]
    assert value == expected and type(value) is type(expected)


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("foggy/aqt.yaml", ["SOLVER.BASELR", 1], "Did you mean SOLVER.BASE_LR"),
        ("foggy/aqt.yaml", ["SOLVER.MAX_ITER", "2.5"], "SOLVER.MAX_ITER takes"),
        ("foggy/aqt.yaml", ["SOLVER.AMP.ENABLED", "maybe"], "takes a value like True"),
        ("foggy/aqt.yaml", ["SOLVER.MAX_ITER"], "pairs"),
        ("fogy/aqt.yaml", [], "foggy/aqt.yaml"),
        ("lazy/foggy/aqt.py", ["train.max_itr=1"], "Did you mean train.max_iter"),
        ("lazy/foggy/aqt.py", ["SOLVER.MAX_ITER", "1"], "key=value"),
    ],
)
def test_wrong_overrides_and_names(recipe, overrides, message):
    with pytest.raises(aqt.InputError, match=message):
        aqt.get_config(recipe, overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no config keys"),
        ("MODEL:\n  DETECTOR:\n    WIDHT: 1", "MODEL.DETECTOR.WIDTH"),
        ("_BASE_: recipe.yaml", "its own _BASE_"),
        ("SEED: !!python/object/apply:eval ['1']", "not plain YAML"),
    ],
)
def test_wrong_files(tmp_path, text, message):
    with pytest.raises(aqt.InputError, match=message):
        aqt.get_config(write(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_of_one_s_own_builds_on_a_packaged_one_and_survives_saving(tmp_path, encoding):
    text = "_BASE_: foggy/aqt.yaml\r\nSOLVER:\r\n  BASE_LR: 1e-4\r\nOUTPUT_DIR: Straße"
    cfg = aqt.get_config(write(tmp_path, text, encoding=encoding))
    assert (cfg.SOLVER.BASE_LR, cfg.OUTPUT_DIR, cfg.SOLVER.IMS_PER_BATCH) == (1e-4, "Straße", 4)
    assert aqt.get_config(write(tmp_path, dump_config(cfg), "saved.yaml")) == cfg


IMPORT = "from aqt.configs.lazy.sim10k.aqt import dataloader, lr_multiplier, model, optimizer, train\n"


def test_another_project_imports_and_edits_a_lazy_recipe(tmp_path):
    edits = "model.detector.width = 64\nmodel.detector.backbone.RESNETS.OUT_FEATURES = ['res2']\n"
    edits += "model.adapters.channel.weight = 0\ntrain.max_iter = 10"
    tree = aqt.get_config(write(tmp_path, IMPORT + edits, "edited.py"), ["model.detector.encoder_layers=1"])
    model = instantiate(tree.model)
    assert list(model.adapters) == ["space", "instance", "backbone"]
    assert model.adapters["space"].query.shape[-1] == 64 and len(model.adapters["space"].blocks) == 1
    assert instantiate(tree.lr_multiplier).drops == [8]
    # The edits do not leak into the next config that imports the same recipe.
    assert aqt.get_config(write(tmp_path, IMPORT, "unedited.py")).model.detector.width == 256


@pytest.mark.parametrize("edit", ["model.detector.widht = 1", "train.max_itr = 1", "optimizer.learning_rate = 1"])
def test_misspelt_lazy_keys(tmp_path, edit):
    with pytest.raises(aqt.InputError, match=edit.split()[0]):
        aqt.get_config(write(tmp_path, IMPORT + edit, "misspelt.py"))


def test_the_tables_in_the_docs_are_those_of_the_declared_settings():
    page = (REPOSITORY / "docs/configuration.md").read_text()
    assert "| `TWO_STAGE` | false | DeformableDETR only:" in page
    assert page == with_current_tables(page), "Run: python -m aqt.config.reference docs/configuration.md"
