"""Streams: the sources of a training step's images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

# The model's input for one image, as in Detectron2: `image`, and perhaps `instances`, `file_name` and more.
Sample = dict[str, Any]

SOURCE, TARGET = "source", "target"


class BatchLoader(Protocol):
    """What a stream draws from, such as a `TrainingLoader`."""

    def batches(self, seed: int, first_step: int, /) -> Iterator[list[Sample]]:
        """This process's images for each step from `first_step` on, without end."""
        ...


@dataclass(frozen=True, kw_only=True)
class Stream:
    """Images of one domain, of which every training step takes a batch. Whether they are labelled is another matter.

    A labelled source, an unlabelled target and a few labelled target images are three streams. A run without a source
    has no such stream.
    """

    name: str  # The loss of a labelled stream other than `SOURCE` is logged as loss_<name>.
    loader: BatchLoader
    is_target: bool  # the domain, which the alignments learn to tell
    labelled: bool  # whether to learn from the images' `instances`. If not, a method may give them pseudo-labels.
    weight: float = 1.0  # of the detection loss

    @classmethod
    def source(cls, loader: BatchLoader) -> "Stream":
        """The labelled images of the source domain."""
        return cls(name=SOURCE, loader=loader, is_target=False, labelled=True)

    @classmethod
    def target(cls, loader: BatchLoader) -> "Stream":
        """The unlabelled images of the target domain."""
        return cls(name=TARGET, loader=loader, is_target=True, labelled=False)

    def batches(self, seed: int, first_step: int) -> Iterator[list[Sample]]:
        """The loader's batches, with each image marked so that the model knows what to learn from it."""
        marks = {"is_target": self.is_target, "loss_weight": self.weight}
        marks_of_labels = {"labelled_stream": self.name if self.labelled else ""}
        for batch in self.loader.batches(seed, first_step):
            yield [sample | marks | marks_of_labels for sample in batch]


def has_true_labels(sample: Sample) -> bool:
    """Whether a labelled stream has drawn this image."""
    return bool(sample["labelled_stream"])
