"""The hook that shows detections and attention in TensorBoard."""

import logging

import numpy as np
from detectron2.engine import HookBase
from detectron2.utils import comm

from aqt.data.loaders import MapRecord, TrainingLoader
from aqt.engine.trainer import Trainer
from aqt.inspection.attention import attention_figure, has_attention
from aqt.inspection.comparison import Comparison
from aqt.inspection.models import NamedModel
from aqt.inspection.sampling import random_subset
from aqt.runtime.errors import InputError

logger = logging.getLogger(__name__)

IMAGES = 3


class PeriodicPictures(HookBase):
    """Draws the same few target images every `period` steps and after the last. It changes nothing in training.

    A run that reads no target shows source images. Every recipe names this hook in `train.hooks`.
    """

    trainer: Trainer

    def __init__(self, period: int, mapper: MapRecord) -> None:
        """`mapper` is the test-time preprocessing. A `period` of 0 draws nothing."""
        self.period, self.mapper = period, mapper

    def after_step(self) -> None:
        """Put the pictures into the trainer's storage if they are due. Only the first process draws."""
        trainer, steps_done = self.trainer, self.trainer.iter + 1
        is_due = self.period and (steps_done % self.period == 0 or steps_done == trainer.max_iter)
        if not is_due or not comm.is_main_process():
            return
        stream = max(trainer.streams, key=lambda stream: stream.is_target)
        if not isinstance(stream.loader, TrainingLoader):  # A LazyConfig's own loader does not show its images.
            return
        for number, record in enumerate(random_subset(stream.loader.samples.records, IMAGES), 1):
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
