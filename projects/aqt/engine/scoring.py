"""Scoring a model on a config's test sets."""

from pathlib import Path
from typing import Any

from detectron2.engine import hooks
from detectron2.evaluation import inference_on_dataset
from omegaconf import DictConfig
from tqdm import tqdm

from aqt.config.lazy import build
from aqt.evaluation import AP50Evaluator
from aqt.meta_arch import AdaptiveDetector
from aqt.runtime.hardware import autocast, choose_precision, explain_out_of_memory

Results = dict[str, Any]


class Scorer:
    """Scores a model on each test set of a config whenever it is called, and keeps the result as `latest`.

    The constructor reads and checks the labels, so that a mistake shows before training. With several sets, the
    results and results.json are nested under `test<index>_<name>`.
    """

    def __init__(self, tree: DictConfig, model: AdaptiveDetector) -> None:
        self.model = model
        self.precision = choose_precision(tree.train.precision, model.device)
        loaders = build(tree.dataloader.test)
        self.loaders, self.evaluators = {}, {}
        for index, loader in enumerate(loaders):
            name = f"test{index}_{Path(loader.dataset.name).stem}" if len(loaders) > 1 else ""
            output_dir = str(Path(tree.train.output_dir, name))
            self.loaders[name] = loader
            self.evaluators[name] = AP50Evaluator(loader.dataset, model.class_names or None, output_dir)
        self.latest: Results = {}
        self.progress = ""  # the title of a progress bar, if there is to be one

    def __call__(self, model: AdaptiveDetector | None = None) -> Results:
        """Score the scorer's own model, or `model`: another with the same classes, such as the teacher."""
        with autocast(self.model.device, self.precision), explain_out_of_memory("Lower INPUT.MAX_SIZE_TEST."):
            results = {}
            for name, loader in self.loaders.items():
                images = tqdm(loader, self.progress, unit=" images") if self.progress else loader
                results[name] = inference_on_dataset(model or self.model, images, self.evaluators[name])
        self.latest = results.get("", results)
        return self.latest


class EvaluationHook(hooks.EvalHook):
    """Evaluates periodically and at the end of a run, also after a collapse, but not after an interrupt or error."""

    def after_step(self) -> None:
        if not (self.trainer.interrupted or self.trainer.method.stop_reason):
            super().after_step()

    def after_train(self) -> None:
        if self.trainer.finished:
            self._do_eval()
