"""Detectron2's event storage, with a bounded memory."""

from collections import defaultdict
from functools import partial

from detectron2.utils.events import EventStorage
from fvcore.common.history_buffer import HistoryBuffer


class BoundedEventStorage(EventStorage):
    """The base class keeps a million values of each scalar: gigabytes in a long run. Its writers read 1,000."""

    def __init__(self, start_iter: int) -> None:
        super().__init__(start_iter)
        self._history: dict[str, HistoryBuffer] = defaultdict(partial(HistoryBuffer, 1000))
