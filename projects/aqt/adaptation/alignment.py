"""The domain loss, and the alignments that read tokens as they are.

Shapes: B images, C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqt.adaptation.query import QueryBlocks
from aqt.adaptation.reversal import reverse
from aqt.layers.blocks import MLP, init_xavier
from aqt.layers.features import Features
from aqt.runtime.errors import InputError


class Alignment(nn.Module):
    """Classifies an image's domain from what `describe` gathers behind a gradient reversal."""

    accuracy: Tensor  # the share of right answers in the last call

    def __init__(self, *, width: int, weight: float, gamma: float = 0.0) -> None:
        """
        Args:
            width: of the vectors that `describe` returns.
            weight: of the loss.
            gamma: the loss is multiplied by (1 - p_true) ** gamma, which spares easy images.
        """
        super().__init__()
        self.weight, self.gamma = weight, gamma
        self.classifier = MLP(width, 1)
        init_xavier(self.classifier)
        for layer in self.classifier.layers:
            nn.init.zeros_(layer.get_parameter("bias"))

    def describe(self, features: Features) -> Tensor:
        """[B, any number, C]: vectors that are each classified."""
        raise NotImplementedError

    def forward(self, features: Features, is_target: Tensor) -> Tensor:
        """The weighted loss, a mean over all logits. `is_target` is [B], boolean."""
        logits = self.classifier(self.describe(features))
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        wrongness = torch.where(is_target[:, None, None], -logits, logits)
        self.accuracy = (wrongness < 0).float().mean()
        loss = F.softplus(wrongness)
        if self.gamma:
            loss = loss * (self.gamma * F.logsigmoid(wrongness)).exp()
        return self.weight * loss.mean()


class BackboneAlignment(Alignment):
    """Classifies every token of the neck, padded ones too."""

    def describe(self, features: Features) -> Tensor:
        return reverse(features.neck)


class _LearnedQueryAlignment(Alignment):
    def __init__(self, *, width: int, layers: int, heads: int, dropout: float, weight: float, gamma: float) -> None:
        super().__init__(width=width, weight=weight, gamma=gamma)
        self.query = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, 1, width)))
        self.blocks = QueryBlocks(width, layers, heads, dropout)

    def _read(self, features: Features) -> tuple[list[Tensor], Tensor, Tensor | None]:
        """Each layer's tokens, their position and their padding."""
        raise NotImplementedError

    def describe(self, features: Features) -> Tensor:
        return self.blocks(self.query[0], *self._read(features))

    def attention(self, features: Features) -> Tensor:
        """[B, layers, tokens]: where the query looks. Each layer's weights sum to 1 in evaluation mode."""
        return self.blocks.attention_weights(self.query[0], *self._read(features))


class SpaceAlignment(_LearnedQueryAlignment):
    """A query over the encoder's tokens of all levels, classified after every layer."""

    def _read(self, features: Features) -> tuple[list[Tensor], Tensor, Tensor | None]:
        return features.encoder, features.encoder_position, features.grid.padding


class InstanceAlignment(_LearnedQueryAlignment):
    """A query over the decoder's object queries, classified after the last layer."""

    def __init__(self, *, layers: int, weight: float, width: int, heads: int, dropout: float, gamma: float) -> None:
        if weight and not layers:
            raise InputError(
                "Instance alignment needs a detector with a decoder. Set MODEL.ADAPTATION.INSTANCE_WEIGHT to 0."
            )
        super().__init__(layers=layers, weight=weight, width=width, heads=heads, dropout=dropout, gamma=gamma)

    def _read(self, features: Features) -> tuple[list[Tensor], Tensor, Tensor | None]:
        assert features.decoder_position is not None
        return features.decoder, features.decoder_position, None

    def describe(self, features: Features) -> Tensor:
        return super().describe(features)[:, -1:]
