"""Tells from a teacher's label-free signals when self-training has gone wrong."""

from collections.abc import Mapping
from dataclasses import dataclass

# The signals are averages, and mean little before they cover this many target images.
FIRST_IMAGES = 64
# Fewer sure detections an image than this are too few to see a change in.
FEW = 0.5
SOUND = 0.4


@dataclass
class Health:
    """Each signal's reference: its first value for a rise, its best for a fall."""

    images: int = 0
    first_detections: float = 0.0
    most_detections: float = 0.0
    best_agreement: float = 0.0

    def update(self, signals: Mapping[str, float], images: int) -> tuple[float, str]:
        """How far the worst signal has gone, and what it says. Under `SOUND` is sound, and 1 is a collapse."""
        detections, agreement = signals["sure_detections"], signals["agreement"]
        self.images += images
        if self.images <= FIRST_IMAGES:
            self.first_detections = detections
            return 0.0, ""
        # A detector that is surer on the target than on the images it was taught on believes its own mistakes.
        usual = max(self.first_detections, signals["sure_source_detections"], FEW)
        findings = [
            ((detections / usual - 1) / 0.75, f"sure detections rose from {usual:.1f} to {detections:.1f} an image")
        ]
        # A peak that was itself a runaway is no standard to fall from.
        self.most_detections = min(max(self.most_detections, detections), usual)
        if self.most_detections >= FEW:
            self.best_agreement = max(self.best_agreement, agreement)
            most, best = self.most_detections, max(self.best_agreement, 1e-6)
            findings += [
                ((1 - detections / most) / 0.8, f"sure detections fell from {most:.1f} to {detections:.1f} an image"),
                ((best - agreement) / best / 0.6, f"agreement between views fell from {best:.0%} to {agreement:.0%}"),
            ]
        return max(findings)
