"""Getting Detectron2, and importing it on a PyTorch without `torch.jit.script`."""

import subprocess
import sys
from importlib.metadata import distributions
from types import SimpleNamespace

import pytest

from aqt import InputError
from aqt.runtime import detectron2_setup

WITHOUT_DETECTRON2 = "import sys; sys.modules['detectron2'] = None; "


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_aqt_may_be_imported_first():
    assert python("import aqt, fvcore.nn, detectron2.modeling").returncode == 0


def test_the_installed_detectron2_may_be_imported_first():
    if not (detectron2_setup.find_detectron2() / "_torchscript.py").exists():
        pytest.skip("this Detectron2 is the user's own")
    assert python("import detectron2.modeling, detectron2.engine, aqt").returncode == 0


def test_without_detectron2_a_command_and_a_program_say_how_to_get_it():
    command = python(WITHOUT_DETECTRON2 + "from aqt.cli import main; main(['convert', 'a', '--output', 'b'])")
    assert (command.returncode, command.stderr) == (1, f"aqt: {detectron2_setup.HOW_TO_INSTALL}\n")
    for use in ("from aqt import Predictor", "import aqt; aqt.evaluate('a', data='b')"):
        assert "aqt install-detectron2" in python(WITHOUT_DETECTRON2 + use).stderr


def test_only_python_files_are_installed_and_the_record_lists_them_all(tmp_path):
    built = tmp_path / "unpacked/lib/python3.12/site-packages"
    files = ["detectron2/__init__.py", "detectron2/_C.cpython-312.so", "detectron2/__pycache__/a.pyc", "tools/a.py"]
    for name in (*files, "detectron2-0.6.dist-info/licenses/LICENSE"):
        (built / name).parent.mkdir(parents=True, exist_ok=True)
        (built / name).touch()
    (site := tmp_path / "site").mkdir()
    detectron2_setup.install_unpacked(tmp_path / "unpacked", site)

    (installed,) = distributions(path=[str(site)])
    assert (installed.name, installed.version) == ("detectron2", "0.6")
    assert {file.locate() for file in installed.files} == {path for path in site.rglob("*") if path.is_file()}
    assert {path.name for path in site.glob("detectron2/*")} == {"__init__.py", "_C.py", "_torchscript.py"}


def test_a_download_with_another_checksum_installs_nothing(tmp_path, monkeypatch):
    async def query(*_, **__):
        return [[SimpleNamespace(url="")]]

    async def download(*_):
        return b"other", b""

    monkeypatch.setattr("rattler.Gateway", lambda: SimpleNamespace(query=query))
    monkeypatch.setattr("rattler.package_streaming.download_and_extract", download)
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    with pytest.raises(InputError, match="SHA-256"):
        detectron2_setup.install_detectron2()
    assert not any(tmp_path.iterdir())
