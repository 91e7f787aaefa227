"""Progress bars for a run whose log is not printed."""

import math
from collections.abc import Generator

from detectron2.engine import HookBase
from tqdm import tqdm, trange


class ProgressBars(HookBase):
    """Counts the steps. Those that fill a feature cache are far slower, so they get a bar of their own."""

    def __init__(self, title: str, distinct_views: int, batch_size: int) -> None:
        self.title, self.filling_steps = title, math.ceil(distinct_views / batch_size)

    def before_train(self) -> None:
        self._ticks = self._bars()

    def before_step(self) -> None:
        next(self._ticks)

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.iter + 1 == trainer.max_iter:
            next(self._ticks, None)  # It ends the last bar.
        if trainer.interrupted or trainer.method.stop_reason:
            self._ticks.close()

    def _bars(self) -> Generator[int]:
        start, end = self.trainer.start_iter, self.trainer.max_iter
        filled = min(max(self.filling_steps, start), end)
        if start < filled:
            yield from trange(start, filled, desc=f"{self.title}, first pass over the images", unit=" steps")
        if filled < end:
            yield from tqdm(range(filled, end), self.title, total=end, initial=filled, unit=" steps")
