"""DETR's prediction heads, which turn tokens into class logits and boxes."""

from torch import Tensor, nn

from aqt.layers.blocks import MLP
from aqt.layers.precision import without_autocast


class SoftmaxHeads(nn.Module):
    """A classifier whose last row is no-object, and an MLP that gives the box itself."""

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, num_classes + 1)
        self.box = MLP(width, 4)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Predict logits [..., K + 1] and (cx, cy, w, h) boxes [..., 4] from tokens [..., C]."""
        with without_autocast(tokens.device):
            tokens = tokens.to(self.classifier.weight.dtype)
            return self.classifier(tokens), self.box(tokens).sigmoid()
