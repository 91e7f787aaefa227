"""Domain adaptive object detection with adversarial queries.

    run = aqt.adapt(source="day.json", source_images="day/", target="night/", output="run/")
    predictor = aqt.Predictor(run.weights)

Importing this package is quick: PyTorch and Detectron2 load when a name first needs them. Whenever Detectron2 is
imported, before aqt or after it, the meta-architecture "AQT" and the benchmarks are registered with it.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

from aqt.runtime import detectron2_setup as _detectron2_setup
from aqt.runtime.errors import InputError
from aqt.runtime.import_hook import ImportHook as _ImportHook
from aqt.runtime.openmp import import_torch as _import_torch

# No function may have the name of a subpackage, such as `report` or `demo`: importing that would replace it.
_MODULE_BY_NAME = {
    "Predictor": "aqt.inference",
    "adapt": "aqt.workflow.adapting",
    "add_aqt_config": "aqt.config",
    "convert": "aqt.workflow.converting",
    "evaluate": "aqt.workflow.evaluating",
    "export": "aqt.workflow.exporting",
    "get_config": "aqt.config",
    "load_weights": "aqt.checkpoint",
    "predict": "aqt.workflow.predicting",
    "run_demo": "aqt.workflow.demo",
    "train": "aqt.workflow.training",
    "visualize_attention": "aqt.workflow.visualizing",
    "visualize_batches": "aqt.workflow.visualizing",
    "visualize_detections": "aqt.workflow.visualizing",
    "visualize_features": "aqt.workflow.visualizing",
    "write_report": "aqt.workflow.reporting",
}

__all__ = [
    "InputError",
    "Predictor",
    "adapt",
    "add_aqt_config",
    "convert",
    "evaluate",
    "export",
    "get_config",
    "load_weights",
    "predict",
    "run_demo",
    "train",
    "visualize_attention",
    "visualize_batches",
    "visualize_detections",
    "visualize_features",
    "write_report",
]

if TYPE_CHECKING:
    from aqt.checkpoint import load_weights
    from aqt.config import add_aqt_config, get_config
    from aqt.inference import Predictor
    from aqt.workflow.adapting import adapt
    from aqt.workflow.converting import convert
    from aqt.workflow.demo import run_demo
    from aqt.workflow.evaluating import evaluate
    from aqt.workflow.exporting import export
    from aqt.workflow.predicting import predict
    from aqt.workflow.reporting import write_report
    from aqt.workflow.training import train
    from aqt.workflow.visualizing import (
        visualize_attention,
        visualize_batches,
        visualize_detections,
        visualize_features,
    )
else:  # A type checker that saw `__getattr__` would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _MODULE_BY_NAME:
            if not _detectron2_setup.find_detectron2():
                raise ImportError(_detectron2_setup.HOW_TO_INSTALL)
            _import_torch()
            return getattr(_import_module(_MODULE_BY_NAME[name]), name)
        if name.isidentifier() and not name.startswith("_") and _find_spec(f"aqt.{name}"):
            return _import_module(f"aqt.{name}")
        raise AttributeError(f"module 'aqt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _restore_torchscript() -> None:
    _import_torch()
    _import_module("aqt.runtime.torchscript")


def _silence_iopath() -> None:
    """iopath's telemetry prints a traceback on Detectron2 0.6."""
    _import_module("detectron2.utils.file_io").PathManager.set_logging(False)


def _register_benchmarks() -> None:
    _import_module("aqt.data.catalog").register_benchmarks()


def _register_meta_architecture() -> None:
    _import_module("aqt.config")


_ImportHook(
    packages=("aqt", "detectron2", "fvcore"),
    before={"detectron2": _restore_torchscript, "fvcore": _restore_torchscript},
    after={
        "detectron2.utils.file_io": _silence_iopath,
        "detectron2.data": _register_benchmarks,
        "detectron2.modeling": _register_meta_architecture,
    },
).install()
