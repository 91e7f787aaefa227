"""Deformable DETR's prediction heads, which turn tokens into class logits and boxes."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from aqt.layers.blocks import MLP
from aqt.layers.precision import without_autocast

CLASS_PRIOR = 0.01


class Heads(nn.Module):
    """A linear classifier, and an MLP that moves a reference to a box."""

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, num_classes)
        self.box = MLP(width, 4)
        nn.init.constant_(self.classifier.bias, math.log(CLASS_PRIOR / (1 - CLASS_PRIOR)))
        for parameter in self.box.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def start_with_small_boxes(self) -> None:
        """Make the first boxes an eighth of the image wide and high, for references that have no size."""
        self.box.get_parameter("layers.2.bias").data[2:] = -2

    def forward(self, tokens: Tensor, reference_logits: Tensor) -> tuple[Tensor, Tensor]:
        """Predict logits [B, N, K] and (cx, cy, w, h) boxes [B, N, 4] from tokens [B, N, C].

        `reference_logits`, [B, N, 2 or 4], are the inverse sigmoid of each token's reference point or box.
        """
        # In half precision a box would be off by pixels, and scores would tie.
        with without_autocast(tokens.device):
            tokens = tokens.to(self.classifier.weight.dtype)
            box_logits = self.box(tokens) + F.pad(reference_logits, (0, 4 - reference_logits.shape[-1]))
            return self.classifier(tokens), box_logits.sigmoid()
