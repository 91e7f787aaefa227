import json

import pytest

import aqt
from aqt.engine.building import as_tree
from benchmarks.accuracy import _choices
from benchmarks.accuracy_rows import LONG_PLUS, TABLES
from benchmarks.accuracy_run import Run
from tests import tiny

ROWS = [row for rows in TABLES.values() for row in rows]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_only_the_oracle_trains_on_the_target_s_labels(row, tmp_path):
    run = Run(row, "night", 42, tmp_path, tmp_path)
    tree = as_tree(aqt.get_config(row.recipe, tiny.pairs(run.settings())))
    assert tree.dataloader.train.records.datasets[0].endswith("night_train.json" if row.oracle else "day_train.json")
    weights = [adapter.weight for adapter in tree.model.adapters.values()]
    adapts = any([*weights, tree.model.pseudo_label_weight, tree.train.views.restyle])
    assert row.reads_target == (adapts or row.oracle)


def test_no_score_takes_part_in_the_label_free_choice(tmp_path):
    run = Run(LONG_PLUS, "fog", 42, tmp_path, tmp_path)
    run.folder.mkdir(parents=True)
    lines = [{"agreement": 0.9, "bbox/AP50-car": 1}, {"agreement": 0.5, "bbox/AP50-car": 3}, {"bbox/AP50-car": 2}]
    (run.folder / "metrics.json").write_text("\n".join(map(json.dumps, lines)))
    assert _choices(run) == ["fog", "2.0", "1.0", "3.0"]
