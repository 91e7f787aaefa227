"""Domain adaptive object detection with adversarial queries.

Importing this package registers the meta-architecture "AQT" and the benchmarks with Detectron2.
"""

from aqt.runtime import detectron2_setup as _detectron2_setup
from aqt.runtime.errors import InputError

__all__ = ["InputError", "Predictor", "add_aqt_config", "get_config", "load_weights"]

# Without Detectron2, the packages from `aqt.ops` to `aqt.detectors` still work.
if _detectron2_setup.find_detectron2():
    from aqt.runtime import torchscript as _torchscript  # noqa: F401

    # isort: split
    from detectron2.utils.file_io import PathManager

    from aqt.checkpoint import load_weights
    from aqt.config import add_aqt_config, get_config
    from aqt.data.catalog import register_benchmarks
    from aqt.inference import Predictor

    register_benchmarks()
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on Detectron2 0.6.
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            raise ImportError(_detectron2_setup.HOW_TO_INSTALL)
        raise AttributeError(f"module 'aqt' has no attribute {name!r}")
