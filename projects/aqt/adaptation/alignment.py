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
    """An adversarial domain loss: a classifier learns each image's domain, and the detector learns to hide it.

    A subclass implements `describe`, which picks what the classifier sees. Calling the module gives the weighted
    loss, and leaves the classifier's accuracy in `accuracy`.
    """

    accuracy: Tensor  # the share of right answers in the last call

    def __init__(self, *, width: int, weight: float, gamma: float = 0.0) -> None:
        """Build the domain classifier.

        Args:
            width: the channels of the vectors that `describe` returns.
            weight: the factor of the loss.
            gamma: the loss is multiplied by (1 - p_true) ** gamma, which spares easy images.
        """
        super().__init__()
        self.weight, self.gamma = weight, gamma
        self.classifier = MLP(width, 1)
        init_xavier(self.classifier)
        for layer in self.classifier.layers:
            nn.init.zeros_(layer.get_parameter("bias"))

    def describe(self, features: Features) -> Tensor:
        """Gather the vectors to classify, [B, any number, C], from the detector's features.

        The features must pass through a gradient reversal on the way, such as `aqt.adaptation.reversal.reverse`.
        """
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
    """Aligns the feature maps, by classifying the domain of every token of the neck, padded ones too."""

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
        """The query's attention weights, [B, layers, tokens]. In evaluation mode, each layer's sum to 1."""
        return self.blocks.attention_weights(self.query[0], *self._read(features))


class SpaceAlignment(_LearnedQueryAlignment):
    """Aligns the encoder: a learned query reads all levels' tokens, and is classified after every layer."""

    def _read(self, features: Features) -> tuple[list[Tensor], Tensor, Tensor | None]:
        return features.encoder, features.encoder_position, features.grid.padding


class InstanceAlignment(_LearnedQueryAlignment):
    """Aligns the decoder: a learned query reads the object queries, and is classified after the last layer."""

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
