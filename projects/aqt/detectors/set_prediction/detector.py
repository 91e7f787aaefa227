"""The base of detectors that predict a set of boxes with a transformer.

Shapes: B images, Q queries, K classes.
"""

from collections.abc import Iterable

from torch import Tensor, nn

from aqt.detectors.base import Detector, DetectorSettings
from aqt.detectors.set_prediction.predictions import Predictions
from aqt.layers.boxes import to_corners
from aqt.layers.detections import Detections, best_detections
from aqt.runtime.settings import COUNT, SHARE, setting


class TransformerSettings(DetectorSettings):
    """The sizes of a detection transformer. The defaults are those of the AQT paper."""

    heads: int = setting(8, "attention heads, also of the alignments", COUNT, must_match_weights=True)
    encoder_layers: int = setting(6, "the encoder's layers", COUNT)
    decoder_layers: int = setting(6, "the decoder's layers", COUNT)
    ffn_width: int = setting(1024, "the hidden width of each feed-forward network", COUNT)
    dropout: float = setting(0.1, "the dropout rate, also of the alignments", SHARE)
    queries: int = setting(300, "object queries: the most objects that it finds in an image", COUNT)


class SetPredictionDetector(Detector):
    """A detector whose `forward` returns `Predictions`: class logits and a box for each query, after each layer."""

    reads_doubtful_boxes = True
    uses_all_parameters = True
    encoder: nn.ModuleList
    decoder: nn.ModuleList

    def class_scores(self, logits: Tensor) -> Tensor:
        """Turn the class logits of `Predictions` into scores [..., K] in 0..1."""
        raise NotImplementedError

    def decode(self, outputs: Predictions, count: int) -> Detections:
        """The best pairs of a query and a class, from the last decoder layer. No suppression is needed."""
        return best_detections(self.class_scores(outputs.logits[-1]), outputs.boxes[-1], count)

    def decode_queries(self, outputs: Predictions) -> Detections:
        scores, classes = self.class_scores(outputs.logits[-1]).max(dim=-1)  # of [B, Q, K]
        return Detections(to_corners(outputs.boxes[-1]).clamp(0, 1), scores, classes)

    def select(self, outputs: Predictions, images: slice) -> Predictions:
        return outputs.select(images)

    def repeated_layers(self) -> Iterable[nn.Module]:
        return [*self.encoder, *self.decoder]
