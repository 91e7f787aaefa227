"""A checkpoint of the toy detector, which has no transformer and no ResNet."""

import aqt
from tests import tiny
from tests.detectors import toy_detector  # noqa: F401


def train_toy(scenes, output):
    settings = {key: value for key, value in tiny.run_settings(scenes, output).items() if "MODEL." not in key}
    settings |= {"MODEL.DETECTOR.NAME": "Toy", "MODEL.WEIGHTS": "", "MODEL.DEVICE": "cpu"} | tiny.only()
    return aqt.train("base_aqt.yaml", overrides=settings).weights
