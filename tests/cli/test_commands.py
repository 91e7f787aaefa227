import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from aqt.cli import main
from tests import tiny
from tests.conftest import REPOSITORY


def test_help_imports_nothing_heavy():
    code = "import sys; sys.modules.update(torch=None, numpy=None); from aqt.cli import main; main(['--help'])"
    assert "predict" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_a_mistake_is_one_message():
    with pytest.raises(SystemExit, match=r"^aqt: Overrides: there is no config key SOLVER\.MAXITER"):
        main(["train", "--config-file", "foggy/aqt.yaml", "SOLVER.MAXITER", "1"])


def test_a_missing_benchmark_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    command = [sys.executable, REPOSITORY / "train_net.py", "--config-file", "lazy/foggy/aqt.py"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1 and "datasets_prep/cityscapes.py" in ended.stderr
    assert "Traceback" not in ended.stderr + ended.stdout


def test_the_demo_prints_both_scores_and_saves_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("aqt.workflow.demo.TRAINING_SCENES", 4)
    monkeypatch.setattr("aqt.workflow.demo.TEST_SCENES", 3)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "output/demo1").mkdir(parents=True)
    main(["demo", *map(str, tiny.pairs(tiny.MODEL | {"SOLVER.MAX_ITER": 2}))])
    table = capsys.readouterr().out.split("scored in fog")[1]
    assert "AP50-car" in table and "source only" in table and "AQT" in table
    pictures = list((tmp_path / "output/demo2/pictures").iterdir())
    assert len(pictures) == 3 and Image.open(pictures[0]).width > 3 * 448
    assert "On fog_test.json, adaptation" in (tmp_path / "output/demo2/report.html").read_text()
    assert not (tmp_path / "output/demo2/data/fog.json").exists()


def test_an_installed_wheel_trains_outside_the_checkout(scenes, tmp_path):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    # A copy, so that the build leaves nothing in the checkout and takes nothing stale from it.
    for name in ("projects", "configs"):
        shutil.copytree(REPOSITORY / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path / "source")
    subprocess.run([*pip, "wheel", *offline, "-w", tmp_path, tmp_path / "source"], check=True)
    subprocess.run([*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl")], check=True)

    for folder, installed in (
        (REPOSITORY / "projects/aqt", site / "aqt"),
        (REPOSITORY / "configs", site / "aqt/configs"),
    ):
        files = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".py", ".yaml", ".html")]
        assert [file for file in files if not (installed / file).is_file()] == []
    search_path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [
        site / "bin/aqt",
        "train",
        "--config-file",
        "small/aqt.yaml",
        *tiny.command_line(scenes, "run"),
    ]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": search_path})
    assert (tmp_path / "run/results.json").is_file()
    assert list((site / "aqt/ops").rglob("*.nbi")), "the kernels that ran were not the wheel's"
