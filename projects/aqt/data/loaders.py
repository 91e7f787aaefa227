"""Batches for training and evaluation.

Which image comes n-th in training, and how it is augmented, depends on the seed and n alone. So the
number of processes and workers changes nothing, and a resumed run needs no saved position.
"""

import itertools
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from detectron2.data.common import DatasetFromList
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from aqt.data.catalog import list_images, load_labelled
from aqt.data.images.reading import check_images
from aqt.data.labelled import LabelledSet
from aqt.data.selection import hold_out, order_by_value
from aqt.runtime.cores import usable_cores
from aqt.runtime.errors import InputError
from aqt.runtime.signals import STOP_SIGNALS

logger = logging.getLogger(__name__)

Record = dict[str, Any]
MapRecord = Callable[[Record], Record]
Key = tuple[int, Sequence[int]]  # a record's index, and the seed of its augmentation

MAX_UNREADABLE_SHARE = 0.01
_VIEW_ORDER = 2**16  # Seeds the order of repeated views, and is no loader's `order`.


def with_image_folders(datasets: Sequence[str], images: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each dataset with its image folder, or with "" where none are given."""
    if images and len(images) != len(datasets):
        raise InputError(f"There are {len(datasets)} datasets, {list(datasets)}, but {len(images)} image folders.")
    return list(zip(datasets, images or [""] * len(datasets), strict=True))


def check_batch_size(images: int, processes: int) -> None:
    """Raise an `InputError` unless the processes can share a batch of this many images equally."""
    if images % max(processes, 1):
        raise InputError(
            f"{processes} processes cannot share a batch of {images} images equally. "
            "Change SOLVER.IMS_PER_BATCH or the number of processes."
        )


def source_records(
    *, datasets: Sequence[str], images: Sequence[str], class_names: Sequence[str], held_out: int = 0
) -> list[Record]:
    """Load the labelled images of all `datasets`, less those `held_out`, with classes numbered as in `class_names`."""
    records = []
    for dataset, folder in with_image_folders(datasets, images):
        records += load_labelled(dataset, folder, split="train").with_classes(list(class_names)).records
    return hold_out(records, held_out)[0]


def target_records(*, datasets: Sequence[str], held_out: int = 0) -> list[Record]:
    """List the images of all `datasets`, less those `held_out`, as records with a file name and no labels."""
    records = []
    for dataset in datasets:
        for file_name in list_images(dataset):
            records.append({"file_name": file_name, "is_target": True})
    return hold_out(records, held_out)[0]


@lru_cache(maxsize=8)
def _shuffled(size: int, seed: int, order: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, order, epoch]).permutation(size)


class _Samples(Dataset):
    """Maps (record index, augmentation seed) to a sample or, if its image cannot be read, to the error."""

    def __init__(self, records: Sequence[Record], mapper: MapRecord) -> None:
        # Serialised records are shared by the workers, not copied page by page.
        self.records = DatasetFromList(list(records), copy=False)
        self.mapper = mapper

    def __getitem__(self, key: Key) -> Record | InputError:
        index, seed = key
        outer_state = np.random.get_state()
        np.random.seed(seed)  # Detectron2's augmentations draw from NumPy's global generator.
        try:
            return self.mapper(self.records[index])
        except InputError as error:
            return error  # Raised in a worker, it would arrive wrapped in a traceback.
        finally:
            np.random.set_state(outer_state)


def _leave_stopping_to_the_parent(_: int) -> None:
    """A terminal or a scheduler signals every process of a job. A worker must live until the trainer has saved."""

    def end_when_the_parent_says() -> None:
        while signal.sigwaitinfo(STOP_SIGNALS).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    threading.Thread(target=end_when_the_parent_says, daemon=True).start()


def _load(samples: _Samples, batches: Iterable[list[Key]], workers: int) -> Iterator[list[Record | InputError]]:
    on_linux = sys.platform == "linux"
    loader = DataLoader(
        samples,
        batch_sampler=batches,
        num_workers=min(workers, usable_cores()),
        # A process that was spawned would spawn its workers, and a LazyConfig's own mapper cannot be pickled.
        multiprocessing_context="fork" if workers and on_linux else None,
        worker_init_fn=_leave_stopping_to_the_parent if on_linux else None,
        collate_fn=list,
        pin_memory=torch.cuda.is_initialized(),
        generator=torch.Generator(),  # leaves the global generator, which dropout draws from, alone
    )
    yield from loader


class TrainingLoader:
    """Yields training batches without end, from shuffled epochs. Each process takes its share of a batch.

    A batch depends only on the seed and the step. An unreadable image is logged and replaced by the next one, and
    more than 1% of such images raise an `InputError`.
    """

    def __init__(
        self,
        *,
        records: Sequence[Record],
        mapper: MapRecord,
        total_batch_size: int,
        workers: int,
        stream: int,
        order: int,
        distinct_views: int = 0,
    ) -> None:
        """Set up the loader. It starts no worker and reads no image until `batches` is iterated.

        Args:
            records: the images, as Detectron2's standard dicts.
            mapper: turns a record into the model's input.
            total_batch_size: the images in a step, over all processes.
            stream: loaders with different numbers here augment independently.
            order: loaders with the same number here, and as many records, draw the same indices.
            distinct_views: if not 0, only so many augmented images are made, and they come again in a new order.
                They are the same for every seed, and favour images with many objects.
        """
        if not records:
            raise InputError("There are no images to train on. Set DATASETS.TRAIN.")
        check_batch_size(total_batch_size, comm.get_world_size())
        self.samples = _Samples(records, mapper)
        self.size = len(records)
        self._unreadable: set[int] = set()
        self.total_batch_size = total_batch_size
        self.workers = workers
        self.stream = stream
        self.order = order
        self.distinct_views = distinct_views
        self._by_value = order_by_value(records) if distinct_views else []

    def batches(self, seed: int, first_step: int = 0) -> Iterator[list[Record]]:
        """Yield this process's mapped images for each step from `first_step` on.

        With `distinct_views`, each has the `view_number` that decided its augmentation.
        """
        keys = (self._keys(seed, step) for step in itertools.count(first_step))
        for step, batch in enumerate(_load(self.samples, keys, self.workers), first_step):
            samples = []
            for sample, key in zip(batch, self._keys(seed, step), strict=True):
                number = {"view_number": key[1][-1]} if self.distinct_views else {}
                samples.append(self._readable(sample, key) | number)
            yield samples

    def _readable(self, sample: Record | InputError, key: Key) -> Record:
        """The sample or, in place of an unreadable image, the next one in the dataset."""
        index, seed = key
        while isinstance(sample, InputError):
            if index not in self._unreadable:
                logger.warning("Skipping an image: %s", sample)
                self._unreadable.add(index)
            if len(self._unreadable) > min(math.ceil(MAX_UNREADABLE_SHARE * self.size), self.size - 1):
                raise InputError(f"Over {MAX_UNREADABLE_SHARE:.0%} of the images cannot be read. The last: {sample}")
            index = (index + 1) % self.size
            sample = self.samples[index, seed]
        return sample

    def _keys(self, seed: int, step: int) -> list[Key]:
        positions = range(step * self.total_batch_size, (step + 1) * self.total_batch_size)
        return [self._key(seed, position) for position in positions[comm.get_rank() :: comm.get_world_size()]]

    def _key(self, seed: int, position: int) -> Key:
        if not self.distinct_views:
            epoch, place = divmod(position, self.size)
            return int(_shuffled(self.size, seed, self.order, epoch)[place]), [seed, self.stream, position]
        # The same number in every loader, so that a source view always meets the same target view.
        cycle, place = divmod(position, self.distinct_views)
        view = int(_shuffled(self.distinct_views, seed, _VIEW_ORDER, cycle)[place])
        return self._by_value[view % self.size], [self.stream, view]


class EvaluationLoader:
    """Yields this process's share of a test set, one image at a time, so that padding changes no score."""

    def __init__(self, dataset: LabelledSet, mapper: MapRecord, workers: int) -> None:
        self.dataset = dataset
        share = dataset.records[comm.get_rank() :: comm.get_world_size()]
        self.records = [{"file_name": record["file_name"], "image_id": record["image_id"]} for record in share]
        self.mapper, self.workers = mapper, workers

    def check_images(self) -> None:
        """Decode every image of the set, so that a broken one shows before a run and not at its end."""
        check_images([record["file_name"] for record in self.dataset.records])

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[list[Record]]:
        if not self.records:
            return
        keys: list[list[Key]] = [[(index, [index])] for index in range(len(self))]
        for (sample,) in _load(_Samples(self.records, self.mapper), keys, self.workers):
            if isinstance(sample, InputError):
                raise sample  # Skipping it would change the score.
            yield [sample]


def evaluation_loaders(
    *, datasets: Sequence[str], images: Sequence[str], mapper: MapRecord, workers: int
) -> list[EvaluationLoader]:
    """Build an `EvaluationLoader` for each dataset. `images` is empty, or has a folder for each."""
    loaders = []
    for dataset, folder in with_image_folders(datasets, images):
        loaders.append(EvaluationLoader(load_labelled(dataset, folder, split="val"), mapper, workers))
    return loaders
