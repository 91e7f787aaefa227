"""Detectron2's event storage, with a bounded memory."""

from collections import defaultdict
from functools import partial

from detectron2.utils.events import EventStorage
from fvcore.common.history_buffer import HistoryBuffer


class BoundedEventStorage(EventStorage):
    """An `EventStorage` that keeps the last 1,000 values of each scalar, which is all that writers read.

    Detectron2's own keeps a million, which takes gigabytes in a long run.
    """

    def __init__(self, start_iter: int) -> None:
        super().__init__(start_iter)
        self._history: dict[str, HistoryBuffer] = defaultdict(partial(HistoryBuffer, 1000))
