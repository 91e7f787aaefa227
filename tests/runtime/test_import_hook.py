"""`import aqt` is quick, and registers with Detectron2 whichever is imported first."""

import pkgutil
import subprocess
import sys

import pytest

import aqt
from aqt.runtime.detectron2_setup import find_detectron2

REGISTERED = """
import sys
from detectron2.data import DatasetCatalog, MetadataCatalog
assert "foggy_cityscapes_val" in DatasetCatalog and "car" in MetadataCatalog.get("foggy_cityscapes_val").thing_classes
from detectron2.utils.file_io import PathManager
assert not PathManager._enable_logging
from detectron2.modeling import META_ARCH_REGISTRY
assert "AQT" in META_ARCH_REGISTRY and "aqt.runtime.torchscript" in sys.modules
assert type(sys.modules["detectron2.data"].__loader__).__name__ == "SourceFileLoader"
"""
ORDERS = [
    "import aqt",
    "import aqt, fvcore.nn",
    "import aqt, detectron2.engine",
    "import detectron2.modeling, aqt",
    "import detectron2.data, aqt",
    "import detectron2, aqt",
    # Each of these is half executed when Detectron2 has been imported, and the registration needs it.
    "import aqt.data.catalog",
    "import aqt.data.formats.registered",
    "import aqt.detectors",
    "import aqt.config.lazy",
]


@pytest.fixture(scope="module")
def outcomes():
    """Each order's exit status. The processes are forked from one that has imported PyTorch, and nothing of aqt."""
    server = f"""
import multiprocessing, torchvision
for order in {ORDERS!r}:
    process = multiprocessing.get_context("fork").Process(target=exec, args=(order + {REGISTERED!r}, {{}}))
    process.start()
    process.join()
    print(process.exitcode, flush=True)
"""
    ended = subprocess.run([sys.executable, "-c", server], capture_output=True, text=True, check=True)
    return dict(zip(ORDERS, ended.stdout.split(), strict=True)), ended.stderr


@pytest.mark.parametrize("order", ORDERS)
def test_the_registration_holds_in_any_order(outcomes, order):
    if order.startswith("import detectron2") and not (find_detectron2() / "_torchscript.py").exists():
        pytest.skip("this Detectron2 is the user's own, which must be imported after aqt")
    statuses, errors = outcomes
    assert statuses[order] == "0", errors


def test_importing_aqt_loads_nothing_heavy_and_shows_its_names():
    program = """
import sys, aqt
assert not {"torch", "numpy", "detectron2", "fvcore", "asyncio"} & set(sys.modules)
assert set(aqt.__all__) <= set(dir(aqt)) and not hasattr(aqt, "adopt")
assert aqt.runtime.errors.InputError is aqt.InputError and aqt.cli.main
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_public_name_loads_and_no_subpackage_can_replace_it():
    assert sorted(aqt.__all__) == sorted([*aqt._MODULE_BY_NAME, "InputError"])
    assert all(callable(getattr(aqt, name)) for name in aqt.__all__)
    assert not set(aqt.__all__) & {module.name for module in pkgutil.iter_modules(aqt.__path__)}
