"""The images that training did not see, on which detectors are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from omegaconf import DictConfig
from PIL import Image

from aqt.config.lazy import build
from aqt.data.images.reading import read_image
from aqt.data.selection import Record, hold_out
from aqt.data.transforms.views import restyled

_MAX_RESTYLED_SIDE = 1333  # No detector here looks at more, and restyling a large image is slow.


@dataclass(frozen=True)
class ImageSet:
    """Images with or without `annotations`. If there are `styles`, each image takes the look of one of these files."""

    title: str
    records: Sequence[Record]
    styles: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.records)

    def pixels(self, index: int) -> np.ndarray:
        """RGB uint8 [H, W, 3]."""
        file = self.records[index]["file_name"]
        if not self.styles:
            return read_image(file)
        image, style = _read_small(file), _read_small(self.styles[index % len(self.styles)])
        return restyled(image, style, np.random.default_rng(index)).round().byte().permute(1, 2, 0).numpy()


def _read_small(file: str) -> torch.Tensor:
    image = Image.fromarray(read_image(file))
    image.thumbnail((_MAX_RESTYLED_SIDE, _MAX_RESTYLED_SIDE))
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float()


def held_out_images(tree: DictConfig) -> tuple[ImageSet, ImageSet]:
    """The labelled source images that a config leaves out, with the target's look; and the target images."""
    count = tree.dataloader.train.records.held_out
    _, source = hold_out(build(tree.dataloader.train.records, held_out=0), count)
    seen, target = hold_out(build(tree.dataloader.target.records, held_out=0), count)
    styles = [record["file_name"] for record in target or seen]
    return ImageSet("restyled source", source, styles), ImageSet("target", target)
