"""The training step."""

import logging
import math
import signal
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.engine import TrainerBase, create_ddp_model
from detectron2.utils import comm
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from aqt.data.streams import Sample, Stream
from aqt.detectors.backbones.batch_norm import running_statistics
from aqt.engine.storage import BoundedEventStorage
from aqt.meta_arch import StepTotals
from aqt.methods import Method
from aqt.runtime.errors import InputError
from aqt.runtime.gpu import cudnn_settings
from aqt.runtime.hardware import autocast, explain_out_of_memory
from aqt.runtime.signals import Interrupted, noting_stop_signals

logger = logging.getLogger(__name__)

# Enough for float16's loss scale to fall from its start to any useful value.
MAX_SKIPPED_IN_A_ROW = 20


class Trainer(TrainerBase):
    """Trains a method's model on a batch from each stream in every step. It knows no detector and no method.

    A step's target and source images run in separate passes, and the optimizer then steps once. No loss couples two
    images, so the passes add up to the joint batch's gradient, with half the activations and no padding across domains.
    Gradient accumulation is the same with more passes.
    """

    def __init__(
        self,
        *,
        method: Method,
        streams: Sequence[Stream],
        optimizer: torch.optim.Optimizer,
        lr_multiplier: Callable[[float], float],
        seed: int,
        images_per_pass: int = 0,
        clip_norm: float = 0.0,
        precision: torch.dtype = torch.float32,
    ) -> None:
        """
        Args:
            lr_multiplier: from the share of the run that is done to a factor on the optimizer's rates.
            seed: with the step's number, it decides the step's images, augmentation and dropout.
            images_per_pass: the most images that one forward pass takes. 0 is one pass a domain.
                The domains share a pass only if the whole step fits in it.
            clip_norm: of the whole gradient. 0 is no clipping.
        """
        super().__init__()
        self.method, self.streams = method, list(streams)
        self.model = model = method.model.train()
        self.optimizer, self.lr_multiplier = optimizer, lr_multiplier
        self.seed, self.images_per_pass = seed, images_per_pass
        self.clip_norm, self.precision = clip_norm, precision
        self.scaler = torch.GradScaler(model.device.type, enabled=precision == torch.float16)
        self._base_rates = [group["lr"] for group in optimizer.param_groups]
        self._statistics = running_statistics(model)
        self.interrupted = self.finished = False
        self.skipped_steps = self._skipped_in_a_row = 0
        self._stop_signals: list[int] = []
        self._recent_signals: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=20))
        self._batches: dict[str, Iterator[list[Sample]]] = {}  # by the stream's name
        has_idle_adapters = method.burn_in > 0 and len(model.adapters) > 0
        self._parallel_model = create_ddp_model(
            model,
            device_ids=[model.device] if model.device.type == "cuda" else None,
            broadcast_buffers=False,
            find_unused_parameters=has_idle_adapters or not model.detector.uses_all_parameters,
        )

    def train(self, start_iter: int, max_iter: int) -> None:
        """Detectron2's loop, which also ends after the step in which a signal came or the method stopped."""
        logger.info("Starting training from iteration %d", start_iter)
        self.iter, self.start_iter, self.max_iter = start_iter, start_iter, max_iter
        with BoundedEventStorage(start_iter) as self.storage:
            try:
                self._run_steps()
            finally:
                self.after_train()
        if self.method.stop_reason:
            logger.warning("%s", self.method.stop_reason)

    def _run_steps(self) -> None:
        with noting_stop_signals(escapable=True) as self._stop_signals:
            self.before_train()
            for step in range(self.start_iter, self.max_iter):
                if self.method.stop_reason:
                    break
                self.iter = step
                self.before_step()
                with explain_out_of_memory():
                    self.run_step()
                self.after_step()
                if self.interrupted:
                    comm.synchronize()  # A launcher ends all processes once one has ended.
                    message = f"Stopped after step {step}, which is saved. Continue with --resume."
                    raise Interrupted(message, next(iter(self._stop_signals), signal.SIGTERM))
            else:
                self.iter = self.max_iter
        if any(comm.all_gather(self._stop_signals)):  # It came after the last step's exchange.
            message = "Stopped after the last step, which is saved. --resume will score it."
            raise Interrupted(message, next(iter(self._stop_signals), signal.SIGTERM))
        self.finished = True

    def after_train(self) -> None:
        # Ends the workers now. Left to the garbage collector, each would be waited for in vain.
        self._batches = {}
        super().after_train()

    def _next_batch(self) -> list[Sample]:
        batch = []
        for stream in self.streams:
            if stream.labelled or self.iter >= self.method.first_unlabelled_step:
                if stream.name not in self._batches:
                    self._batches[stream.name] = stream.batches(self.seed, self.iter)
                batch += next(self._batches[stream.name])
        return batch

    def run_step(self) -> None:
        """Draw a batch, add up its gradient, and update the weights unless a loss or the gradient is not finite."""
        start = time.perf_counter()
        batch = self._next_batch()
        data_time = time.perf_counter() - start

        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.iter, comm.get_rank()]).generate_state(1)[0]))
        multiplier = self.lr_multiplier(self.iter / self.max_iter)
        for group, rate in zip(self.optimizer.param_groups, self._base_rates, strict=True):
            group["lr"] = rate * multiplier
        with autocast(self.model.device, self.precision):
            batch = self.method.prepare(batch, self.seed, self.iter)

        self.optimizer.zero_grad()
        statistics_before = [each.clone() for each in self._statistics]
        losses = self.accumulate_gradients(batch)
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip_norm or math.inf)
        # One exchange serves all, so that the processes skip a step, or stop, together.
        asked_to_stop = torch.full_like(norm, bool(self._stop_signals))
        metrics = {"total_loss": sum(losses.values()), **losses, "gradient_norm": norm}
        own_signals = self.method.signals()
        means = _mean_over_processes(metrics | own_signals | {"stop": asked_to_stop})
        mean_metrics = {name: means[name] for name in metrics}
        signals = {name: means[name] for name in own_signals}
        self.interrupted = means["stop"] > 0
        if all(map(math.isfinite, mean_metrics.values())):
            self.scaler.step(self.optimizer)
            self.method.after_update(self.iter, self.max_iter, signals)
            self._skipped_in_a_row = 0
            self.storage.put_scalars(**mean_metrics)
            self._log_signals(signals)
        else:
            for each, before in zip(self._statistics, statistics_before, strict=True):
                each.copy_(before)
            self._skip(mean_metrics, batch)
        self.scaler.update()
        self.storage.put_scalar("data_time", data_time)
        rate = self.optimizer.param_groups[0]["lr"]
        self.storage.put_scalars(lr=rate, skipped_steps=self.skipped_steps, smoothing_hint=False)

    def _log_signals(self, signals: dict[str, float]) -> None:
        """Log each as its recent mean. Detectron2's median of accuracies on two images would be 0, a half or 1."""
        for name, value in signals.items():
            self._recent_signals[name].append(value)
            self.storage.put_scalar(name, fmean(self._recent_signals[name]), smoothing_hint=False)

    def accumulate_gradients(self, batch: list[Sample]) -> dict[str, Any]:
        """Add the gradient of the whole batch's loss to the model's. Returns this process's losses."""
        totals = StepTotals.from_batch(batch, self.model.device)
        passes, aligns = self._passes(batch), self.method.aligns(self.iter)
        sums: dict[str, Any] = defaultdict(float)
        for images in passes:
            defers_sync = isinstance(self._parallel_model, DistributedDataParallel) and images is not passes[-1]
            with self._parallel_model.no_sync() if defers_sync else nullcontext():
                with autocast(self.model.device, self.precision):
                    losses = self._parallel_model(images, totals=totals, adapt=aligns)
                with cudnn_settings(self.precision):
                    self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                sums[name] += loss.detach()
            if aligns:
                self.method.after_pass(len(images) / totals.images)
        return sums

    def _passes(self, batch: list[Sample]) -> list[list[Sample]]:
        if self.images_per_pass >= len(batch):
            return [batch]
        source = [sample for sample in batch if not sample.get("is_target")]
        target = [sample for sample in batch if sample.get("is_target")]
        size = self.images_per_pass or max(len(source), len(target))
        # Gradients are averaged in the last pass. It must reach every parameter, which only a source pass does.
        return [domain[start : start + size] for domain in (target, source) for start in range(0, len(domain), size)]

    def _skip(self, metrics: dict[str, float], batch: list[Sample]) -> None:
        self.skipped_steps += 1
        self._skipped_in_a_row += 1
        names = ", ".join(name for name, value in metrics.items() if not math.isfinite(value))
        if self._skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
            images = chain(*comm.all_gather([sample["file_name"] for sample in batch]))
            raise InputError(
                f"Training diverged: {self._skipped_in_a_row} steps in a row were not finite. At step {self.iter} "
                f"these were not: {names}. Its images: {', '.join(images)}. "
                "Try a lower SOLVER.BASE_LR."
            )
        logger.warning("Step %d is skipped, since these are not finite: %s", self.iter, names)

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs besides the delivered model. docs/checkpoints.md has the format."""
        state = self.optimizer.state
        moments = {name: state[parameter] for name, parameter in self.model.named_parameters() if parameter in state}
        return super().state_dict() | {
            "seed": self.seed,
            "optimizer": moments,
            "scaler": self.scaler.state_dict(),
            "skipped_steps": self.skipped_steps,
            "teaching": self.method.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Only what was learned is restored. Rates and other settings stay as they are configured now."""
        super().load_state_dict(state)
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        ordered = [names[parameter] for group in self.optimizer.param_groups for parameter in group["params"]]
        moments = {index: state["optimizer"][name] for index, name in enumerate(ordered) if name in state["optimizer"]}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.method.load_state_dict(state.get("teaching", {}))
        self.skipped_steps = state.get("skipped_steps", 0)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])


def _mean_over_processes(scalars: dict[str, Tensor]) -> dict[str, float]:
    values = torch.stack(list(scalars.values()))
    if comm.get_world_size() > 1:
        dist.all_reduce(values)
    return dict(zip(scalars, (values / comm.get_world_size()).tolist(), strict=True))
