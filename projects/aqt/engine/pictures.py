"""The hook that shows detections and attention in TensorBoard."""

import logging

import numpy as np
from detectron2.engine import HookBase
from omegaconf import DictConfig

from aqt.config.lazy import build
from aqt.data.loaders import TrainingLoader
from aqt.engine.trainer import Trainer
from aqt.runtime.errors import InputError
from aqt.visualization.attention import attention_figure, has_attention
from aqt.visualization.comparison import Comparison
from aqt.visualization.inspection import NamedModel, pick

logger = logging.getLogger(__name__)

IMAGES = 3


class PeriodicPictures(HookBase):
    """Draws the same few target images every `period` steps and after the last. It changes nothing in training.

    A run that reads no target shows source images. Register this before the writers.
    """

    trainer: Trainer

    def __init__(self, period: int, mapper: DictConfig) -> None:
        """`mapper` builds the test-time preprocessing. A `period` of 0 draws nothing."""
        self.period, self.mapper = period, build(mapper)

    def after_step(self) -> None:
        trainer, done = self.trainer, self.trainer.iter + 1
        if not self.period or (done % self.period and done != trainer.max_iter):
            return
        stream = max(trainer.streams, key=lambda stream: stream.is_target)
        if not isinstance(stream.loader, TrainingLoader):  # A LazyConfig's own loader does not show its images.
            return
        for number, record in enumerate(pick(stream.loader.samples.records, IMAGES), 1):
            try:
                self._put(f"{stream.name}_{number}", record["file_name"])
            except InputError as error:  # Training itself goes on without such an image.
                logger.warning("No picture for TensorBoard: %s", error)

    def _put(self, tag: str, file: str) -> None:
        trainer = self.trainer
        delivered = trainer.method.delivered_model
        if delivered is trainer.model:
            models = [NamedModel("model", delivered, self.mapper)]
        else:
            models = [NamedModel("student", trainer.model, self.mapper), NamedModel("teacher", delivered, self.mapper)]
        figures = {"detections": Comparison(models).figure({"file_name": file})}
        # During the burn-in, the queries are untrained.
        if has_attention(trainer.model) and trainer.method.aligns(trainer.iter):
            figures["attention"] = attention_figure(models[0], file)
        for kind, figure in figures.items():
            trainer.storage.put_image(f"{kind}/{tag}", np.array(figure.to_image()).transpose(2, 0, 1))
