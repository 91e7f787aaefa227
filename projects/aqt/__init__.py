"""Domain adaptive object detection with adversarial queries.

Importing this package registers the meta-architecture "AQT" and the benchmarks with Detectron2.
"""

from importlib.util import find_spec

from aqt.errors import InputError

__all__ = ["InputError", "Predictor", "add_aqt_config", "get_config", "load_weights"]

# Without Detectron2, the packages from `aqt.ops` to `aqt.detectors` still work.
if find_spec("detectron2"):
    from detectron2.utils.file_io import PathManager

    from aqt.checkpoint import load_weights
    from aqt.config import add_aqt_config, get_config
    from aqt.data.catalog import register_benchmarks
    from aqt.inference import Predictor

    register_benchmarks()
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on Detectron2 0.6.
