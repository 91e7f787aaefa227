"""docs/python.md, run as it is written."""

import re
from functools import partial

import aqt
from tests.conftest import REPOSITORY
from tests.workflow.toy_weights import train_toy


def test_the_examples_run(scenes, tmp_path, monkeypatch, capsys):
    links = {"day.json": "clear.json", "day": "clear", "night": "fog", "night_val.json": "fog.json", "night_val": "fog"}
    for name, original in links.items():
        (tmp_path / name).symlink_to(scenes / original)
    # The page's own call would download DETR, and train it for minutes.
    quick = {"weights": train_toy(scenes, tmp_path / "toy"), "steps": 4, "overrides": {"INPUT.MIN_SIZE_TRAIN": 48}}
    monkeypatch.setitem(vars(aqt), "adapt", partial(aqt.adapt, **quick))
    monkeypatch.chdir(tmp_path)

    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("\n".join(examples), names)

    assert names["run"].report.is_file() and list(names["scores"].ap50_by_class) == ["car", "person"]
    assert (tmp_path / "model.onnx").is_file() and (tmp_path / "detections/predictions.json").is_file()
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2
    assert capsys.readouterr().out.endswith("day.json exists already. Choose another --output.\n")
