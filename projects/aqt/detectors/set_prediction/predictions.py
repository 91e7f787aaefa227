"""What a detection transformer predicts.

Shapes: D decoder layers, B images, Q queries, T tokens, K classes.
"""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Predictions:
    """Logits and boxes after each decoder layer, never in half precision.

    Boxes are (cx, cy, w, h), relative to the unpadded image.
    """

    logits: Tensor  # [D, B, Q, K], or K + 1 with a no-object class
    boxes: Tensor  # [D, B, Q, 4]
    # A two-stage detector's first stage: [1, B, T, K] and [1, B, T, 4]. Logit 0 is the objectness.
    proposals: "Predictions | None" = None

    def select(self, images: slice) -> "Predictions":
        """The predictions for a part of the batch."""
        proposals = None if self.proposals is None else self.proposals.select(images)
        return Predictions(self.logits[:, images], self.boxes[:, images], proposals)
