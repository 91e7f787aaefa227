"""The interface between a detector and the rest of aqt.

Shapes: B images, N detections an image.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from aqt.detectors.targets import Targets
from aqt.layers.detections import Detections
from aqt.layers.features import Features
from aqt.layers.grid import Size
from aqt.layers.precision import without_autocast
from aqt.runtime.errors import InputError
from aqt.runtime.feature_cache import FeatureCache
from aqt.runtime.settings import AMOUNT, COUNT, Settings, setting


class DetectorSettings(Settings, section="MODEL.DETECTOR", node="model.detector"):
    """The settings that every detector has. A subclass adds its own, and may give these other defaults."""

    num_classes: int = setting(0, "0 takes the number from `DATASETS.TRAIN`, or is one class without data", AMOUNT)
    width: int = setting(256, "the channels of the feature maps and tokens, which the alignments read", COUNT)


class Detector(nn.Module):
    """An object detector, with its own normalisation, loss and decoding.

    The trainer calls `losses`, and prediction and export call `detect`, so none of them knows an architecture.
    A subclass implements `forward`, `loss_terms` and `decode`. The other methods have defaults that suit most.

    The loss of one image must not depend on another, so that a step can be split into passes: freeze batch norm.
    """

    settings_class: ClassVar[type[DetectorSettings]] = DetectorSettings  # `register_detector` sets a subclass's.
    default_threshold = 0.4  # the lowest score that is worth showing
    size_divisibility = 1  # A batch is padded to a multiple of this many pixels.
    reads_doubtful_boxes = False  # If not, `loss_terms` gets only the sure pseudo-labels, and the rest are background.
    reads_crowds = False  # If so, its `Targets` have the crowd regions. If not, those are background.
    uses_all_parameters = False  # If so, a job of several processes need not look for those without a gradient.
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, **settings: Any) -> None:
        """`settings` are the fields of the class's `settings_class`, and become `self.settings`."""
        super().__init__()
        self.settings: Any = self.settings_class(**settings)
        self.num_classes: int = self.settings.num_classes
        self.loss: nn.Module | None = None  # The recipe's `model.loss`, for a detector that registers one.
        self.feature_cache: FeatureCache | None = None  # A run on a CPU sets it, for a frozen backbone to use.
        self.may_use_int8 = False  # The precision "auto" sets it, for a frozen backbone too.
        self.set_pixel_statistics([0.0] * 3, [1.0] * 3)

    def forward(self, images: Tensor, image_sizes: Sequence[Size]) -> tuple[Any, Features]:
        """Run the network, and return its raw outputs and its features.

        The outputs go to `loss_terms` and `decode`. They may be any tuple or dict of tensors [B, ...].

        Args:
            images: [B, 3, H, W], normalised, and padded with zeros at the bottom and right.
            image_sizes: each image's (height, width) before padding. In an export, one size stands for all images.
        """
        raise NotImplementedError

    def loss_terms(self, outputs: Any, targets: Targets, box_count: float | Tensor) -> dict[str, Tensor]:
        """The weighted losses of `outputs`, by names that begin with "loss_". It runs without autocast.

        Each is a sum over the images, divided by `box_count`, the number of labelled boxes in the whole step.
        """
        if self.loss is None:
            raise NotImplementedError(f"{type(self).__name__} must implement loss_terms, or register a loss.")
        return self.loss(outputs, targets, box_count)

    def decode(self, outputs: Any, count: int) -> Detections:
        """Each image's `count` best detections, or as many as there are, best first."""
        raise NotImplementedError

    def losses(
        self, images: Sequence[Tensor], groups: Sequence[tuple[slice, Targets]], box_count: float | Tensor
    ) -> tuple[list[dict[str, Tensor]], Features]:
        """One training pass: the losses of each labelled group of images, and the features of all images.

        Args:
            images: RGB [3, H, W] in 0..255, of any sizes.
            groups: which of the images have which labels. An image without labels is in none.
        """
        outputs, features = self(*self.preprocess(images))
        with without_autocast(self.pixel_mean.device):
            losses = [self.loss_terms(self.select(outputs, part), targets, box_count) for part, targets in groups]
        return losses, features

    def detect(self, images: Sequence[Tensor] | Tensor, count: int) -> Detections:
        """The `count` best detections in each RGB image [3, H, W] in 0..255, or in a batch [B, 3, H, W]."""
        outputs, _ = self(*self.preprocess(images))
        return self.decode(outputs, count)

    def set_pixel_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Set what `normalise` subtracts from, and divides into, RGB values in 0..255."""
        self.register_buffer("pixel_mean", torch.tensor(list(mean)).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(list(std)).view(3, 1, 1), persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """RGB [..., 3, H, W] in 0..255, as the network takes it and on its device."""
        return (pixels.to(self.pixel_mean.device, non_blocking=True) - self.pixel_mean) / self.pixel_std

    def preprocess(self, images: Sequence[Tensor] | Tensor) -> tuple[Tensor, list[Size]]:
        """The arguments of `forward`: a normalised and padded batch, and each image's size."""
        if isinstance(images, Tensor):  # An export's batch. A list of sizes would fix the number of images.
            height, width = images.shape[-2:]
            batch = self.normalise(images.float())
            if self.size_divisibility > 1:
                batch = nn.functional.pad(batch, (0, self._padded(width) - width, 0, self._padded(height) - height))
            return batch, [(height, width)]
        sizes = [(image.shape[-2], image.shape[-1]) for image in images]
        height, width = (self._padded(max(sides)) for sides in zip(*sizes, strict=True))
        batch = self.pixel_mean.new_zeros(len(images), height, width, 3).permute(0, 3, 1, 2)  # channels-last
        for padded, image in zip(batch, images, strict=True):
            padded[:, : image.shape[-2], : image.shape[-1]] = self.normalise(image)
        return batch, sizes

    def _padded(self, side: int) -> int:
        return (side + self.size_divisibility - 1) // self.size_divisibility * self.size_divisibility

    def select(self, outputs: Any, images: slice) -> Any:
        """The outputs for a part of the batch."""
        return tree_map_only(Tensor, lambda tensor: tensor[images], outputs)

    def decode_queries(self, outputs: Any) -> Detections | None:
        """For pictures of a detector with a decoder: each object query in its order, with its best class."""
        return None

    def parameter_group(self, name: str) -> str:
        """Which learning rate the parameter `name` gets: "default", "backbone" or "sampling"."""
        return "backbone" if name.startswith("backbone.") else "default"

    def repeated_layers(self) -> Iterable[nn.Module]:
        """The layers that `MODEL.COMPILE` compiles, each alone."""
        return ()

    def classifiers(self) -> Iterable[nn.Module]:
        """The layers whose weight and bias begin with one row for each class. They let weights load by class name."""
        return ()

    def reorder_classes(
        self, weights: dict[str, Tensor], rows: list[int | None], saved_classes: int
    ) -> dict[str, Tensor]:
        """A saved state dict, with its classes in this detector's order. A tensor that does not fit stays as it is.

        Args:
            rows: for each of this detector's classes, its row in `weights`. With None, it keeps its present weights.
            saved_classes: how many classes `weights` has.
        """
        classifiers = list(self.classifiers())
        if not classifiers:
            raise InputError(f"{type(self).__name__} names no classifiers, so its classes must keep their order.")
        reordered = dict(weights)
        for prefix, module in self.named_modules():
            if not any(module is classifier for classifier in classifiers):
                continue
            for key, own in module.state_dict(prefix=f"{prefix}.").items():
                saved = weights.get(key)
                if saved is None or saved.shape != (len(own) - len(rows) + saved_classes, *own.shape[1:]):
                    continue
                classes = [own[index].to(saved) if row is None else saved[row] for index, row in enumerate(rows)]
                reordered[key] = torch.stack([*classes, *saved[saved_classes:]])  # A no-object row may follow.
        return reordered
