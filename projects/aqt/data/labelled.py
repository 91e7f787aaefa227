"""A checked set of labelled images, whatever format it came from."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from unicodedata import normalize

from aqt.runtime.errors import InputError
from aqt.runtime.text_files import shortened

logger = logging.getLogger(__name__)


def class_spelling(name: str) -> str:
    """Normalise the invisible parts of a class name: no-break or doubled spaces, and split accents."""
    return " ".join(normalize("NFC", name).split())


@lru_cache(maxsize=4096)  # called for every box
def class_key(name: str) -> str:
    """The form of a class name by which classes are compared. It ignores case, spacing and Unicode variants."""
    return class_spelling(normalize("NFKC", name).casefold())


@dataclass
class LabelledSet:
    """Images and their boxes as Detectron2's standard dicts.

    Each record has `file_name`, `height`, `width`, a unique `image_id` and `annotations`. Each annotation
    has a `bbox` (XYXY_ABS, inside the image, not empty), `bbox_mode`, `iscrowd`, and a `category_id` that
    indexes `class_names`. A difficult object of Pascal VOC has `iscrowd` set, and `difficult` too.
    """

    name: str
    class_names: list[str]
    records: list[dict] = field(repr=False)
    protocol: str = ""  # which images and boxes these are, for the report of a score
    unscored: tuple[str, ...] = ()  # classes that the protocol leaves out of the mean
    benchmark: str = ""  # the name, if this is one of our benchmark splits and not a namesake
    summary: list[str] = field(default_factory=list)  # counts of what was skipped, merged, clipped or left unlabelled

    def match_classes(self, class_names: Sequence[str]) -> list[int | None]:
        """For each class of this set, its index in `class_names`, or None. At least one must match."""
        indices = {class_key(name): index for index, name in enumerate(class_names)}
        matches = [indices.get(class_key(name)) for name in self.class_names]
        if all(match is None for match in matches):
            raise InputError(
                f"{self.name} has no class in common with the model: it has {', '.join(self.class_names)}; "
                f"the model has {', '.join(class_names)}"
            )
        return matches

    def with_classes(self, class_names: Sequence[str]) -> "LabelledSet":
        """Renumber the classes by name, ignoring case. Boxes of other classes go; every image stays."""
        matches = self.match_classes(class_names)
        records, left_out = [], Counter[str]()
        for record in self.records:
            annotations = []
            for box in record["annotations"]:
                match = matches[box["category_id"]]
                if match is None:
                    left_out[self.class_names[box["category_id"]]] += 1
                else:
                    annotations.append({**box, "category_id": match})
            records.append({**record, "annotations": annotations})

        summary = list(self.summary)
        if left_out:
            summary.append(f"{left_out.total()} boxes of other classes are left out: {shortened(', '.join(left_out))}")
            logger.info("%s: %s", self.name, summary[-1])
        return replace(self, class_names=list(class_names), records=records, summary=summary)

    def box_counts(self) -> list[int]:
        """The number of boxes of each class, without crowd regions and difficult objects."""
        counts = [0] * len(self.class_names)
        for record in self.records:
            for box in record["annotations"]:
                if not box["iscrowd"]:
                    counts[box["category_id"]] += 1
        return counts
