"""Tells from a teacher's label-free signals when self-training has gone wrong."""

from collections.abc import Mapping
from dataclasses import dataclass

# The signals are averages, and mean little before they cover this many target images.
FIRST_IMAGES = 64
# Fewer sure detections an image than this are too few to see a change in.
FEW = 0.5
SOUND = 0.4
# The changes that have a severity of 1, as shares of the signal's reference.
DETECTIONS_RISE, DETECTIONS_FALL, AGREEMENT_FALL = 0.75, 0.8, 0.6


@dataclass
class Health:
    """Watches the signals for a collapse. It compares a rise with a signal's first value, and a fall with its best."""

    images: int = 0
    first_detections: float = 0.0
    most_detections: float = 0.0
    best_agreement: float = 0.0

    def update(self, signals: Mapping[str, float], images: int) -> tuple[float, str]:
        """Take in a step's signals, of so many target `images`. Return the worst signal's severity, and a description.

        A severity below `SOUND` is normal, and 1 or more is a collapse.
        """
        detections, agreement = signals["sure_detections"], signals["agreement"]
        self.images += images
        if self.images <= FIRST_IMAGES:
            self.first_detections = detections
            return 0.0, ""
        # A detector that is surer on the target than on the images it was taught on believes its own mistakes.
        usual = max(self.first_detections, signals["sure_source_detections"], FEW)
        rise = (detections / usual - 1) / DETECTIONS_RISE
        findings = [(rise, f"sure detections rose from {usual:.1f} to {detections:.1f} an image")]
        # A peak that was itself a runaway is no standard to fall from.
        self.most_detections = min(max(self.most_detections, detections), usual)
        if self.most_detections >= FEW:
            self.best_agreement = max(self.best_agreement, agreement)
            most, best = self.most_detections, max(self.best_agreement, 1e-6)
            fall = (1 - detections / most) / DETECTIONS_FALL
            findings.append((fall, f"sure detections fell from {most:.1f} to {detections:.1f} an image"))
            disagreement = (best - agreement) / best / AGREEMENT_FALL
            findings.append((disagreement, f"agreement between views fell from {best:.0%} to {agreement:.0%}"))
        return max(findings)
